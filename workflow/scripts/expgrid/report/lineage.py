"""Whether results that are compared, or the slices of one, ran the same code and packages."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

from expgrid.plan.code import counted_attempts
from expgrid.plan.plan import Plan
from expgrid.plan.summary import AttemptSummary
from expgrid.plan.unit import Unit
from expgrid.store.code_archive import Use


class Source(NamedTuple):
    """A part of what an attempt used."""

    stage: str
    use: str | tuple[tuple[str, str], ...]
    """Its id. Of an attempt that was not tracked, the scripts that its command named."""
    accepted: tuple[str, ...]


Lineage = frozenset[Source]


class Differences(NamedTuple):
    files: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    """Each with its releases."""
    has_gaps: bool = False
    """Whether some of what was used is not on record."""

    @property
    def names(self) -> tuple[str, ...]:
        return *self.files, *self.packages


class Lineages:
    def __init__(self, plan: Plan) -> None:
        self._code, self._units = plan.code, plan.units
        self._of: dict[Unit, Lineage] = {}
        self._distinct: dict[Lineage, Lineage] = {}
        self._differences: dict[Lineage, Differences] = {}
        self._mixed: dict[Unit, frozenset[str]] = {}

    def of(self, unit: Unit) -> Lineage:
        """What it has used, and all that it needs have."""
        if unit not in self._of:
            lineage = self._own(unit).union(*map(self.of, unit.needs))
            self._of[unit] = self._distinct.setdefault(lineage, lineage)
        return self._of[unit]

    def among(self, lineages: Iterable[Lineage]) -> Differences:
        if (sources := frozenset[Source]().union(*lineages)) not in self._differences:
            self._differences[sources] = self._compare(sources)
        return self._differences[sources]

    def among_results_of(self, stage: str) -> Differences:
        units = (u for u in self._units if u.state == "done" and u.task.stage.name == stage)
        return self.among(set(map(self.of, units)))

    def between_slices(self, unit: Unit) -> tuple[str, ...]:
        if len(unit.history) < 2 or unit.history[-1].code is None:
            return ()
        # After a crash too, if the next attempt may have gone on from its checkpoint.
        continued = (before for before, after in pairwise(unit.history) if after.continues)
        return self.among([self._own(unit, *continued)]).names

    def between_any_slices(self, unit: Unit) -> frozenset[str]:
        """Its own, or those of a task that it needs."""
        if unit not in self._mixed:
            earlier = map(self.between_any_slices, unit.needs)
            self._mixed[unit] = frozenset(self.between_slices(unit)).union(*earlier)
        return self._mixed[unit]

    def _own(self, unit: Unit, *further: AttemptSummary) -> Lineage:
        stage, accepted = unit.task.stage.name, self._code.accepted(unit)
        return frozenset(
            Source(stage, use, accepted)
            for attempt in (*counted_attempts(unit), *further)
            for use in ([tuple(attempt.scripts.items())] if attempt.code is None else attempt.code)
        )

    def _compare(self, sources: Lineage) -> Differences:
        """Stage by stage: one script, edited between two stages, leaves their results alike."""
        contents: dict[tuple[str, str], set[tuple[str, tuple[str, ...]]]] = {}
        releases: dict[tuple[str, str], set[frozenset[str]]] = {}
        has_gaps = False
        for stage, key, accepted in sources:
            use: Use | None = self._code.uses[key] if isinstance(key, str) else {"files": [*key]}
            has_gaps |= use is None or "is_unseen" in use
            for path, digest in use.get("files", ()) if use else ():
                contents.setdefault((stage, path), set()).add((digest, accepted))
            own: dict[str, set[str]] = {}  # a task may run several Pythons
            for name, release in use.get("packages", ()) if use else ():
                own.setdefault(name, set()).add(release)
            for name, used in own.items():
                releases.setdefault((stage, name), set()).add(frozenset(used))
        files = {path for (_, path), used in contents.items() if self._differ(path, used)}
        packages = {
            f"{name} ({' and '.join(sorted(frozenset.union(*used)))})"
            for (_, name), used in releases.items()
            if len(used) > 1
        }
        return Differences(tuple(sorted(files)), tuple(sorted(packages)), has_gaps)

    def _differ(self, path: str, used: set[tuple[str, tuple[str, ...]]]) -> bool:
        if len({digest for digest, _ in used}) < 2 or self._code.is_written(path):
            return False
        return not frozenset.intersection(*(self._code.stands_for(path, *own) for own in used))
