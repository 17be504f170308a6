"""Results whose record a purge has taken. They stand if what is left shows that they were done."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence

from expgrid.grid.load import Grid
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.summary import Summary
from expgrid.plan.unit import Unit, keys_of
from expgrid.store.execution import STAMP
from expgrid.store.record_schema import FORMAT

RECORD_WAS_LOST = "its record was lost; it counts as done"


def lacks_record(found: ExecutionState) -> bool:
    """One that is only torn may have been cut short by the end of its command."""
    return not (found.summary or found.is_live or found.execution.has("record.json"))


class Purged:
    def __init__(
        self,
        grid: Grid,
        inventory: Mapping[str, ExecutionState],
        by_version: Mapping[str, Sequence[ExecutionState]],
    ) -> None:
        self._grid, self._by_version = grid, by_version
        self._unrecorded = set(filter(lacks_record, inventory.values()))
        self._last_read: dict[str, float] = {}
        """When a task last began on each execution, which none does before that is done."""
        if self._unrecorded:
            self._find_readers(inventory)

    def revive(self, task: Task, earlier: list[Unit]) -> None:
        """Make done, in the inventory, those of its version that were, and that read `earlier`."""
        candidates = self._by_version.get(task.version, ()) if self._unrecorded else ()
        for found in self._unrecorded.intersection(candidates):
            execution, read = found.execution, found.read()
            if not (seen := self._seen_done(found)):
                continue
            if read is not None:
                self._count_as_done(found, task, read, _time_of(execution.file("task.json")))
            elif all(unit.summary and unit.summary.created <= seen for unit in earlier):
                # Its age is unknown. Among equals, that which was read last was the current one.
                is_current = all(
                    self._last_read.get(c.execution.key, 0) <= seen for c in candidates
                )
                self._count_as_done(found, task, keys_of(earlier), 0 if is_current else seen)

    def _find_readers(self, inventory: Mapping[str, ExecutionState]) -> None:
        # A worker begins before its trainers are done.
        workers = {task.stage.name for task in self._grid.tasks if task.trainers}
        for key, found in inventory.items():
            if found.summary and found.summary.attempts and key.partition("/")[0] not in workers:
                self._note(found.summary.read, found.summary.created)
        for task in reversed(self._grid.tasks):  # one that was done speaks for those before it
            for found in self._unrecorded.intersection(self._by_version.get(task.version, ())):
                if not task.trainers and (seen := self._seen_done(found)):
                    self._note(found.read() or self._may_have_read(task), seen)

    def _may_have_read(self, task: Task) -> list[str]:
        needs = (need for group in task.needs.values() for need in group)
        found = (own for need in needs for own in self._by_version.get(need.version, ()))
        return [own.execution.key for own in found if own in self._unrecorded]

    def _note(self, keys: Sequence[str], time: float) -> None:
        for key in keys:
            self._last_read[key] = max(self._last_read.get(key, 0), time)

    def _seen_done(self, found: ExecutionState) -> float:
        """0 if nothing shows that it ever was."""
        execution = found.execution
        stamped = _time_of(execution.file(STAMP)) if execution.has(STAMP) else 0
        return max(self._last_read.get(execution.key, 0), stamped)

    def _count_as_done(
        self, found: ExecutionState, task: Task, read: tuple[str, ...], created: float
    ) -> None:
        found.state, found.reason, found.detail = "done", None, RECORD_WAS_LOST
        found.summary = Summary(
            format=FORMAT,
            name=task.name,
            grid=self._grid.source.name,
            version=found.execution.id.partition("-")[0],
            definition=task.definition,
            command_digest=command_digest(task),
            read=read,
            created=created,
            state="done",
            reason=None,
            detail=RECORD_WAS_LOST,
            attempts=0,
            history=(),
        )


def _time_of(path: str) -> float:
    return os.stat(path).st_mtime
