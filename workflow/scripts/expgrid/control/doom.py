"""Which stages of which experiments are doomed, by the grid's `stop_after`. Touches no file."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.overview.failures import Cause

# The other reasons say nothing of the command: it never ran, or was ended from outside.
_OWN_FAULTS = ("exit", "timeout", "oom", "gpu-oom", "missing-output")
_PATH_OR_NUMBER = re.compile(r"(?<!\S)\S*[/#]\S*")
_MOST_BAD_HOSTS = 2


class Cohort(NamedTuple):
    """The tasks of one stage of one experiment."""

    stage: str
    experiment: str


@dataclass
class Failure:
    cause: Cause
    suspect: str | None = None
    """A host that may yet be blamed for it."""

    @property
    def unit(self) -> Unit:
        return self.cause.units[0]

    @cached_property
    def way(self) -> Hashable:
        """As `expgrid status` groups failures, which also tells one path from another."""
        unit = self.unit
        code = unit.history[-1].exit_code if unit.history and unit.reason == "exit" else None
        return unit.reason, code, _PATH_OR_NUMBER.sub("#", self.cause.message)


def cohorts_of(unit: Unit) -> set[Cohort]:
    """Several if experiments share it. A worker is in none, since it only follows its trainers."""
    tasks = () if unit.trainers else unit.tasks
    return {Cohort(task.stage.name, run.experiment) for task in tasks for run in task.runs}


class DoomWatch:
    plan: Plan
    """Set by `follow`."""

    def __init__(self, host_of: Callable[[Unit], str | None]) -> None:
        """`host_of` tells where a unit is running now, if hosts can be told apart."""
        self._host_of = host_of
        self._failures: dict[Cohort, dict[str, Failure]] = defaultdict(dict)
        self._succeeded: set[str] = set()
        self.doomed: dict[Cohort, list[Failure]] = {}
        """Each with the failures that have shown it."""
        self.limit: int | None = None
        self._changed: set[Cohort] = set()

    def follow(self, plan: Plan, again: Collection[str] = ()) -> None:
        """Failures count no more once their versions have left the grid, or are to run `again`."""
        self.plan, self.limit = plan, plan.grid.file.stop_after
        self._members: dict[Cohort, list[Unit]] = {}
        self._proven: set[Cohort] = set()
        self._changed = set(self._failures)
        for cohort, failures in self._failures.items():
            current = {unit.execution.id for unit in self.members(cohort)}.difference(again)
            self._failures[cohort] = {k: own for k, own in failures.items() if k in current}

    def members(self, cohort: Cohort) -> list[Unit]:
        if not self._members:  # most launches never ask
            for unit in self.plan.units:
                for own in cohorts_of(unit):
                    self._members.setdefault(own, []).append(unit)
        return self._members.get(cohort, [])

    def has_failed(self, unit: Unit) -> bool:
        return any(unit.execution.id in self._failures.get(own, ()) for own in cohorts_of(unit))

    def failed(self, failure: Failure) -> None:
        if failure.unit.reason in _OWN_FAULTS:
            for cohort in cohorts_of(failure.unit):
                self._failures[cohort][failure.unit.execution.id] = failure
                self._changed.add(cohort)

    def excused(self, unit: Unit) -> None:
        """Its failure was a bad host's fault."""
        for cohort in cohorts_of(unit) & self._failures.keys():
            self._failures[cohort].pop(unit.execution.id, None)
            self._changed.add(cohort)

    def succeeded(self, unit: Unit) -> None:
        self._succeeded.add(unit.execution.id)
        if self.doomed:
            self._changed |= cohorts_of(unit) & self.doomed.keys()

    def judge(self) -> list[Cohort]:
        """Bring `doomed` up to date. Returns those of them of which there has been news."""
        changed, self._changed = sorted(self._changed), set()
        for cohort in changed:
            if evidence := self._evidence(cohort):
                self.doomed[cohort] = evidence
            else:
                self.doomed.pop(cohort, None)
        return [cohort for cohort in changed if cohort in self.doomed]

    def doomed_units(self, cohorts: Iterable[Cohort]) -> list[Unit]:
        """Work goes on while any experiment has a use for it. A team starts only as a whole."""
        found: dict[Unit, None] = {}
        for unit in (unit for cohort in cohorts for unit in self.members(cohort)):
            together = self.plan.team(unit) or [unit]
            if all(cohorts_of(member) <= self.doomed.keys() for member in together):
                found.update(dict.fromkeys(together))
        return list(found)

    def _evidence(self, cohort: Cohort) -> list[Failure]:
        limit, failures = self.limit, self._failures[cohort].values()
        if limit is None or len(failures) < limit or self._is_proven(cohort):
            return []
        for alike in _by_way(failures):
            if len(alike) >= limit and (cohort in self.doomed or self._stands(cohort, alike)):
                return alike
        return []

    def _is_proven(self, cohort: Cohort) -> bool:
        if cohort not in self._proven and any(
            unit.state == "done" or unit.execution.id in self._succeeded
            for unit in self.members(cohort)
        ):
            self._proven.add(cohort)
        return cohort in self._proven

    def _stands(self, cohort: Cohort, alike: list[Failure]) -> bool:
        """Not while a host or two may be at fault, and a task that runs elsewhere can show it.

        To await every host's acquittal would let a bug run through the whole queue meanwhile.
        """
        suspects = {failure.suspect for failure in alike} - {None}
        certain = sum(failure.suspect is None for failure in alike)
        if certain >= (self.limit or 0) or len(suspects) > _MOST_BAD_HOSTS:
            return True
        fellows = self._failing_alike(cohort.stage, alike[0].way)
        hosts = {self._host_of(unit) for fellow in fellows for unit in self.members(fellow)}
        return hosts <= {*suspects, None}

    def _failing_alike(self, stage: str, way: Hashable) -> Iterator[Cohort]:
        for cohort, failures in self._failures.items():
            if cohort.stage == stage and any(own.way == way for own in failures.values()):
                yield cohort


def _by_way(failures: Iterable[Failure]) -> Iterable[list[Failure]]:
    alike: dict[Hashable, list[Failure]] = defaultdict(list)
    for failure in failures:
        alike[failure.way].append(failure)
    return alike.values()
