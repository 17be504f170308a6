"""Unified diffs from the files that tasks ran to those that are there now."""

from __future__ import annotations

import difflib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from expgrid.errors import abridge
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.hook.kinds import examine
from expgrid.plan.changes import Carried, changed_inputs
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.text import printable
from expgrid.store.code_archive import GONE, Change

_MOST_NAMED_ONLY = 20


class Diffs:
    """Each distinct change once, with the tasks that it concerns."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._commands: dict[tuple[str, str], list[str]] = {}
        self._users: dict[Change, dict[Unit, None]] = {}

    def add_code(self, units: Iterable[Unit]) -> None:
        for unit in units:
            self._add(unit, self._plan.code.changes(unit))

    def add_inputs(self, carried: Iterable[Carried]) -> None:
        for unit, before in carried:
            if record := before.execution.record():
                self._add(unit, changed_inputs(self._plan, unit, record))

    def add_commands(self, carried: Iterable[Carried], render: Callable[[Task], str]) -> None:
        """One of each experiment's stage stands for the rest."""
        for unit, before in carried:
            key, summary = (unit.task.stage.name, unit.task.runs[0].experiment), before.summary
            is_edited = summary and summary.command_digest != command_digest(unit.task)
            if is_edited and key not in self._commands and (record := before.execution.record()):
                old, new = (
                    os.fsencode(f"{text}\n") for text in (record["command"], render(unit.task))
                )
                lines = _unified(old, new, "a/command", "b/command")
                self._commands[key] = [printable(f"# the command of {unit}"), *lines]

    def lines(self) -> Iterator[str]:
        """Control characters are spelt out."""
        known = {change.path for change in self._users if change.before is not None}
        named_only, shown = 0, set[str]()
        for change in sorted(self._users, key=lambda change: (change.path, change.before or "")):
            if change.before is None and change.path in known:
                continue
            path, users = printable(change.path), printable(abridge(map(str, self._users[change])))
            before, now = self._before(change), self._now(change)
            if before is not None and now is not None:
                is_again = change.path in shown
                shown.add(change.path)
                yield f"# {path}, {'in another state, ' * is_again}as used by {users}"
                old = "/dev/null" if change.before == GONE else f"a/{path}"
                new = "/dev/null" if change.now == GONE else f"b/{path}"
                yield from _unified(before, now, old, new)
            elif (named_only := named_only + 1) <= _MOST_NAMED_ONLY:
                event = "is new" if change.before == GONE else "has changed"
                yield f"# {path} {'is gone' if change.now == GONE else event}, for {users}; no diff"
        if named_only > _MOST_NAMED_ONLY:
            yield f"# and {named_only - _MOST_NAMED_ONLY:,} more files"
        for lines in self._commands.values():
            yield from lines

    def _add(self, unit: Unit, changes: Iterable[Change]) -> None:
        for change in changes:
            self._users.setdefault(change, {})[unit] = None

    def _before(self, change: Change) -> bytes | None:
        if change.before is None:
            return None
        return b"" if change.before == GONE else self._plan.code.archive.content(change.before)

    def _now(self, change: Change) -> bytes | None:
        with suppress(OSError):
            path = self._plan.grid.source.project / os.path.expanduser(change.path)
            return b"" if change.now == GONE else examine(str(path))[1]
        return None


def _unified(before: bytes, now: bytes, old_name: str, new_name: str) -> Iterator[str]:
    old, new = ([*map(os.fsdecode, io.BytesIO(content))] for content in (before, now))
    for line in difflib.unified_diff(old, new, old_name, new_name):
        yield "\t".join(map(printable, line.removesuffix("\n").split("\t")))
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
