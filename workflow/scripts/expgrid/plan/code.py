"""The code that a plan's executions have used, set against the project's files as they are now."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from operator import attrgetter

from expgrid.grid.load import Grid
from expgrid.hook.kinds import CODE, PROGRAMS, examine
from expgrid.hook.layout import folders_above
from expgrid.plan.summary import AttemptSummary
from expgrid.plan.unit import Unit
from expgrid.store.caches import FileDigests, Meanings
from expgrid.store.code_archive import GONE, Change, CodeAcceptance, CodeArchive, Use

_UNREADABLE = "?"
# What follows these may have been mended in between, and that is no reason to doubt the result.
_CRASHES = ("exit", "oom", "gpu-oom")


def counted_attempts(unit: Unit) -> list[AttemptSummary]:
    """Those whose code has a part in its result."""
    return [
        attempt
        for attempt in unit.history
        if attempt.outcome not in _CRASHES
        and (attempt.outcome != "missing-output" or unit.task.stage.settings.slices > 1)
    ]


class CodeState:
    """It looks at each distinct file, and each distinct record of use, once."""

    def __init__(
        self,
        grid: Grid,
        units: Sequence[Unit],
    ) -> None:
        self._units = units
        self._project, results = grid.source.project, str(grid.results)
        self.archive = CodeArchive(results)
        self._digests, self._meanings = FileDigests(results, "code"), Meanings(results, "code")
        self._now: dict[str, str] = {}
        ids = {i for unit in units for attempt in unit.history for i in attempt.code or ()}
        self.uses: dict[str, Use | None] = {i: self.archive.use(i) for i in sorted(ids)}
        """None for one that is missing."""
        self.absent = self._last_seen_of_absent(grid) if grid.is_for_reading else {}
        """The files that a reader was not given, each with its latest fingerprint on record."""
        self._now |= self.absent
        found = ((i, list(self._changes_of(use))) for i, use in self.uses.items() if use)
        self._changed_uses = {use_id: changes for use_id, changes in found if changes}
        self.outdated: dict[Unit, frozenset[str]] = self._mark() if self._changed_uses else {}
        """The finished units that are, with the files: their own, and those of what they read."""
        if not grid.is_for_reading:
            self._digests.save()
            self._meanings.save()

    def changes(self, unit: Unit) -> list[Change]:
        """Of the files that it has used itself, finished or not, less those that are accepted."""
        if not self._changed_uses:
            return []
        used = (i for attempt in counted_attempts(unit) for i in attempt.code or ())
        changes = sorted({change for i in used for change in self._changed_uses.get(i, ())})
        accepted = self.accepted(unit) if changes else ()
        return [c for c in changes if not self._is_accepted(c, accepted)] if accepted else changes

    def is_unchanged(self, unit: Unit) -> bool:
        """For certain: not where a list of what it used has been lost."""
        used = (i for attempt in counted_attempts(unit) for i in attempt.code or ())
        return all(self.uses[i] is not None for i in used) and not self.changes(unit)

    def accepted(self, unit: Unit) -> tuple[str, ...]:
        """The ids of the acceptances that name it."""
        return self._accepted.get(unit.execution.key, ())

    def stands_for(self, path: str, digest: str, accepted: Iterable[str]) -> frozenset[str]:
        """The meanings of a file that a task used, and of the edits to it that were accepted."""
        later = (self._acceptances[name]["files"].get(path) for name in accepted)
        return frozenset(self._meaning(path, own) for own in (digest, *later) if own is not None)

    def is_written(self, path: str) -> bool:
        """By any task, so that it is not code. A folder that one wrote excuses only data."""
        folders = () if path.endswith(CODE) else folders_above(path)
        return not self._written.isdisjoint((path, *folders))

    def accept(self, units: Iterable[Unit]) -> None:
        by_files: dict[tuple[tuple[str, str], ...], list[str]] = {}
        for unit in units:
            if now := {change.path: change.now or GONE for change in self.changes(unit)}:
                by_files.setdefault(tuple(now.items()), []).append(unit.execution.key)
        for states, keys in by_files.items():
            for path, _ in states:  # to know a later cosmetic edit for one
                self.archive.keep_file(f"{self._project}/{path}")
            self.archive.add_acceptance({"executions": keys, "files": dict(states)})

    def summary(self) -> list[object]:
        """All that its answers depend on, besides the records."""
        missing = [use_id for use_id, use in self.uses.items() if use is None]
        return [self._changed_uses, missing, self.archive.ids("accepted")]

    def _last_seen_of_absent(self, grid: Grid) -> dict[str, str]:
        """Where all the code is gone, or the data, that is no edit. One file among others is."""
        attempts = (attempt for unit in self._units for attempt in counted_attempts(unit))
        last_used = {
            i: a.started for a in sorted(attempts, key=attrgetter("started")) for i in a.code or ()
        }
        seen: dict[str, str] = {}
        for use_id in sorted(last_used, key=last_used.__getitem__):
            seen.update((self.uses[use_id] or {}).get("files", ()))
        paths = [path for path in seen if path != grid.source.name and not self.is_written(path)]
        here = {path for path in paths if self._fingerprint(path) != GONE}
        gone = {path: seen[path] for path in paths if path not in here}
        if not any(path.endswith(PROGRAMS) for path in here):
            return gone
        has_data = not (grid.absent_inputs.patterns or all(path.endswith(CODE) for path in here))
        return {path: own for path, own in gone.items() if not (has_data or path.endswith(CODE))}

    def _mark(self) -> dict[Unit, frozenset[str]]:
        marks: dict[Unit, frozenset[str]] = {}
        distinct: dict[frozenset[str], frozenset[str]] = {}
        members = {task: unit for unit in self._units if unit.task.team for task in unit.tasks}
        for unit in self._units:
            if unit.state == "done":
                team = [members[task] for task in unit.task.team] or [unit]
                own = frozenset(change.path for member in team for change in self.changes(member))
                if paths := own.union(*(marks.get(need, ()) for need in unit.needs)):
                    marks[unit] = distinct.setdefault(paths, paths)
        return marks

    def _changes_of(self, use: Use) -> Iterator[Change]:
        for path, before in use.get("files", ()):
            now = self._fingerprint(path)
            is_edited = now not in (before, _UNREADABLE) and not self.is_written(path)
            if is_edited and self._meaning(path, before) != self._meaning(path, now):
                yield Change(path, before, now)

    def _is_accepted(self, change: Change, accepted: Iterable[str]) -> bool:
        now = self._meaning(change.path, change.now or GONE)
        return now in self.stands_for(change.path, change.before or GONE, accepted)

    def _meaning(self, path: str, digest: str) -> str:
        location = f"{self._project}/{path}" if digest == self._now.get(path) else None
        return self._meanings.of(path, digest, location)

    def _fingerprint(self, path: str) -> str:
        if path not in self._now:
            self._now[path] = GONE
            try:
                if stat.S_ISREG((info := os.stat(at := f"{self._project}/{path}")).st_mode):
                    self._now[path] = self._digests.of(path, info, lambda: examine(at)[0])
            except (FileNotFoundError, NotADirectoryError):
                pass
            except OSError:  # unreadable, which is no sign of a change
                self._now[path] = _UNREADABLE
        return self._now[path]

    @cached_property
    def _written(self) -> set[str]:
        ids = {i for unit in self._units for a in unit.history for i in a.wrote}
        return {path for use in map(self.archive.use, ids) if use for path in use.get("wrote", ())}

    @cached_property
    def _acceptances(self) -> dict[str, CodeAcceptance]:
        return self.archive.acceptances()

    @cached_property
    def _accepted(self) -> dict[str, tuple[str, ...]]:
        index: dict[str, tuple[str, ...]] = {}
        for name, acceptance in self._acceptances.items():
            for key in acceptance["executions"]:
                index[key] = (*index.get(key, ()), name)
        return index
