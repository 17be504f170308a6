"""The units that a launch has yet to start, and which of them could start now."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from expgrid.gc_pause import gc_paused
from expgrid.plan.unit import Unit


class ReadyQueue:
    """Each step costs the same in a grid of any size."""

    @gc_paused()
    def __init__(self, units: Iterable[Unit] = ()) -> None:
        self._unfinished_needs: Counter[Unit] = Counter()
        self._dependents: dict[str, list[Unit]] = defaultdict(list)
        """By the id of the execution that they wait for, which a later plan keeps."""
        self._ready: dict[Hashable, list[tuple[bool, int, Unit]]] = defaultdict(list)
        self._dropped: set[Unit] = set()
        for unit in units:
            # A worker runs with its trainers. Its own turn comes after theirs, and only confirms.
            for need in unit.trainers or unit.needs:
                if need.state != "done":
                    self._unfinished_needs[unit] += 1
                    self._dependents[need.execution.id].append(unit)
            if not self._unfinished_needs[unit]:
                self._make_ready(unit)

    def heads(self) -> list[Unit]:
        """The first ready unit of each kind. If none of them fits, no other would."""
        return [ready[0][-1] for ready in self._ready.values() if ready]

    def has_ready_units(self) -> bool:
        """Any thread may ask."""
        return any(list(self._ready.values()))

    def take(self, head: Unit) -> None:
        *_, first = heapq.heappop(ready := self._ready[_kind(head)])
        assert first is head
        self._skip_dropped(ready)

    def drop(self, units: Iterable[Unit]) -> None:
        """They will never be offered, and so neither will those that need them."""
        self._dropped.update(units)
        for ready in self._ready.values():
            self._skip_dropped(ready)

    def finished(self, execution_id: str) -> None:
        for dependent in self._dependents.pop(execution_id, ()):
            self._unfinished_needs[dependent] -= 1
            if not self._unfinished_needs[dependent]:
                self._make_ready(dependent)

    def _make_ready(self, unit: Unit) -> None:
        if unit not in self._dropped:
            heapq.heappush(self._ready[_kind(unit)], (goes_last(unit), unit.position, unit))

    def _skip_dropped(self, ready: list[tuple[bool, int, Unit]]) -> None:
        while ready and ready[0][-1] in self._dropped:
            heapq.heappop(ready)


def goes_last(unit: Unit) -> bool:
    """Or the same few failures would have every launch hold back the same untried tasks."""
    return unit.state == "failed" and unit.task.file.stop_after is not None


def _kind(unit: Unit) -> Hashable:
    """Units of one kind ask for the same resources."""
    task, stage = unit.task, unit.task.stage
    is_changed = stage.experiment is not None or (task.file.overrides and task.overrides())
    changed = repr(task.resources()) if is_changed else ""
    return stage.name, stage.settings.local, changed, len(task.team), unit.is_live
