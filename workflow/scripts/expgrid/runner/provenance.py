"""The state of the user's files before, at the start and at the end of an attempt."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import suppress

from expgrid.errors import abridge, describe
from expgrid.hook.layout import Layout
from expgrid.runner import aftermath
from expgrid.runner.code.scripts import Scripts
from expgrid.runner.code.trace import Trace, keep_files
from expgrid.runner.code.workdir import LEDGER, Builder, SnapshotGone, skipped_links, workdir_of
from expgrid.runner.code.write_back import WriteBack
from expgrid.runner.command import NotStarted
from expgrid.runner.node import node_class
from expgrid.store import files, verdict
from expgrid.store.code_archive import CodeArchive, Use
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.inputs import InputHasher
from expgrid.store.record_schema import Attempt, Outcome, Record, TaskFile

_DISK_WAS_FULL = "the disk was full as it ended"


class Provenance:
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        self._execution, self._task = execution, task
        self._archive = CodeArchive(execution.results)
        self.workdir = workdir_of(execution, task)
        self._hasher = InputHasher(task["project"], execution.results, self.workdir)

    def set_up(self, record: Record) -> None:
        """Make the folders that the next attempt needs. Raises NotStarted if that fails."""
        execution = self._execution
        for note in self._gather(record):  # from an attempt that was given up for lost
            execution.note(note)
        self._discard_trace()
        if "hook" in self._task:
            os.makedirs(execution.trace, exist_ok=True)
        if self._task.get("snapshot"):
            shutil.rmtree(execution.work, ignore_errors=True)  # half made, so never used
            try:
                mounts = node_class(self._task).mounts(self._task)
                Builder(execution, self._task, mounts).build(record["command"])
            except (SnapshotGone, OSError) as error:
                shutil.rmtree(execution.work, ignore_errors=True)
                why = describe(error) if isinstance(error, OSError) else "its files are gone"
                raise NotStarted(f"cannot unpack its snapshot: {why}; launch again") from None

    def changed_inputs(self) -> list[str]:
        """Asked before an attempt, to spare its cost, and after it, to mark its result."""
        execution, task, hasher = self._execution, self._task, self._hasher
        hasher.look_again()
        if changed := hasher.changed(task["inputs"], excluded := task.get("excluded", ())):
            for own in Store(execution.results).acceptances(execution.key.partition("/")[0]):
                inputs = own.inputs if own.execution == execution.id else None
                if inputs and not hasher.changed(inputs, excluded):
                    return []
        return changed

    def scripts(self, record: Record) -> Scripts:
        return Scripts.of(record["command"], self._layout())

    def note_start(self, attempt: Attempt, scripts: Scripts) -> None:
        digests = keep_files(self._archive, self.workdir, scripts.found)
        attempt["scripts"] = {name: digests[name] for name in scripts.named if name in digests}
        if snapshot := self._task.get("snapshot"):
            attempt["snapshot"] = snapshot
        if _holds_something(self._execution.out):
            attempt["continues"] = True
        aftermath.note_start(self._execution, self._task, attempt)
        if "hook" in self._task:
            attempt["code"] = [self._add({"files": [*digests.items()]})] if digests else []

    def conclude(
        self,
        record: Record,
        outcome: Outcome,
        detail: str,
        ended: float | None = None,
        *,
        is_disk_full: bool = False,
    ) -> None:
        """Put the attempt's code on record and its files in place, and then give the verdict."""
        is_done = outcome == "done"
        changed = self.changed_inputs() if is_done and os.path.isdir(self.workdir) else []
        notes = [f"{abridge(changed)} changed while it ran"] if changed else []
        notes += self._gather(record, has_ended_well=is_done)
        if is_done:
            detail = "; ".join(notes)
        elif notes:
            self._execution.note("; ".join(notes))
        remarks = []
        if record["state"] == "running":
            remarks = aftermath.note_end(
                self._execution, self._task, record["history"][-1], outcome
            )
        if is_disk_full and (is_done or outcome == "timeout"):
            remarks.append(f"{_DISK_WAS_FULL}, so its outputs may be cut short")
        elif is_disk_full:
            detail = "; ".join(filter(None, [detail, _DISK_WAS_FULL]))
        verdict.conclude(self._execution, record, self._task, outcome, detail, ended, remarks)
        self._discard_trace()

    def _gather(self, record: Record, *, has_ended_well: bool = False) -> Iterator[str]:
        """Yields what the user should know of it. No fault here may cost a result."""
        execution, trace = self._execution, None
        attempt = record["history"][-1] if record["history"] else None
        try:
            if attempt and "code" in attempt and os.path.isdir(execution.trace):
                trace = self._read_trace(record, attempt, has_ended_well)
        except OSError as error:
            yield f"its code could not be recorded: {describe(error)}"
        written = set(trace.written if trace else ())
        if ledger := files.read_json(execution.file(LEDGER)):
            if trace and (skipped := skipped_links(ledger, trace.walked)):
                yield f"its search for files may have skipped the linked {abridge(skipped)}"
            appended = {name for name in written if trace and trace.written[name]}
            yield from (write_back := WriteBack(execution, ledger, appended)).run(
                trace.removed if trace else ()
            )
            written.update(write_back.written)
        if attempt and written:
            use_id = self._add({"wrote": sorted(written)})
            attempt["wrote"] = sorted({*attempt.get("wrote", ()), use_id})

    def _read_trace(self, record: Record, attempt: Attempt, has_ended_well: bool) -> Trace:
        trace = Trace(self._execution.trace, layout := self._layout(), record["history"])
        scripts = Scripts.of(record["command"], layout)
        for name, is_appended in scripts.written.items():
            trace.add_written(name, is_appended=is_appended)
        uses = list(trace.uses(self._archive, node_class(self._task).mounts(self._task)))
        if has_ended_well and trace.has_missed(scripts):
            uses.append({"is_unseen": True})
        attempt["code"] = sorted({*attempt["code"], *map(self._add, uses)})
        return trace

    def _add(self, use: Use) -> str:
        """If it cannot be stored, tables say that it is missing."""
        with suppress(OSError):
            return self._archive.add_use(use)
        return "unwritten"

    def _discard_trace(self) -> None:
        with suppress(OSError):
            for name in os.listdir(self._execution.trace):
                os.unlink(f"{self._execution.trace}/{name}")
            os.rmdir(self._execution.trace)

    def _layout(self) -> Layout:
        return Layout(self._task["project"], self.workdir, self._execution.results)


def _holds_something(folder: str) -> bool:
    paths = (f"{top}/{name}" for top, _, names in os.walk(folder) for name in names)
    return any(os.path.islink(path) or files.size(path) for path in paths)
