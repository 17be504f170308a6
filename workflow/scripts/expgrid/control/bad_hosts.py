"""Tell a bad host from a bug, by how the tasks of a stage fare on each host. Touches no file.

Tasks that fail in a row on one host, quickly and in the same way, make a case against it. The host
is bad if their like do well elsewhere, and no setting sets the failed tasks apart from those.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

QUICK_SECONDS = 300
"""Long enough to load a framework and data before the first use of a GPU."""
_ENOUGH_TASKS = 3
_OUTLIVES_BY_SECONDS = 20
_SAME_MOMENT_SECONDS = 60
_MOST_HOSTS_OF_A_TASK = 2
_NEGLIGIBLE_CHANCE = 0.05

Traits = frozenset[str]
"""A task's stage, experiment, axes and parameters. Replicas have the same."""


@dataclass(eq=False, slots=True)
class Start:
    """A job's or an attempt's time on a host."""

    task: str
    stage: str
    traits: Traits
    host: str
    began: float
    """By the launch's clock."""
    seconds: float = 0
    """For which it has been seen to last."""
    has_ended: bool = False
    is_done: bool = False
    symptom: str | None = None
    """How it failed, if it did so quickly."""


class Case(NamedTuple):
    failures: list[Start]
    """In a row on one host, with none that is known to be its task's own fault."""
    witnesses: Sequence[Start] = ()
    """Their like that have done well elsewhere since the first of them began."""
    is_all_that_ran_there: bool = False
    may_be_chance: bool = False
    """Tasks fail like this now and then on other hosts too, so often that such a row is due."""

    @property
    def first(self) -> Start:
        return self.failures[0]

    @property
    def tasks(self) -> list[str]:
        return list(dict.fromkeys(failure.task for failure in self.failures))

    @property
    def is_serious(self) -> bool:
        return len(self.tasks) >= _ENOUGH_TASKS

    @property
    def is_likely(self) -> bool:
        return self.is_serious and not self._has_another_explanation

    @property
    def is_proven(self) -> bool:
        """A task that started long before may have read other code or data, and proves nothing."""
        since = self.first.began - _SAME_MOMENT_SECONDS
        twins = {witness.traits for witness in self.witnesses if witness.began >= since}
        has_twin = any(failure.traits in twins for failure in self.failures)
        are_enough = self.is_serious or (self.is_all_that_ran_there and len(self.tasks) > 1)
        return has_twin and are_enough and not self._has_another_explanation

    @property
    def _has_another_explanation(self) -> bool:
        shared = frozenset.intersection(*(failure.traits for failure in self.failures))
        return self.may_be_chance or not shared <= _traits_of(self.witnesses)


class BadHosts:
    def __init__(self) -> None:
        self.found: dict[str, Case] = {}
        """By host."""
        self.cases: list[Case] = []
        """Against the other hosts."""
        self.in_doubt: set[Start] = set()
        """The failures that are part of a case, or may come to be."""
        self._starts: dict[str, list[Start]] = defaultdict(list)

    def add(self, start: Start) -> None:
        """Its owner keeps it up to date."""
        self._starts[start.stage].append(start)

    def judge(self, untestable: Collection[Start] = ()) -> None:
        """`untestable` are the first failures of cases for which no other host had room.

        For those, likely is enough. A witness is never on a bad host, so one always remains.
        """
        self.cases, self.in_doubt = [], set()
        for stage, starts in self._starts.items():
            for symptom in dict.fromkeys(start.symptom for start in starts if start.symptom):
                evidence = _Evidence(starts, symptom, self.found)
                self.in_doubt.update(*evidence.since_sound.values())
                for host, case in list(self.found.items()):
                    is_ours = (case.first.stage, case.first.symptom) == (stage, symptom)
                    if is_ours and not evidence.still_supports(case):
                        del self.found[host]
                for case in evidence.cases():
                    if case.is_proven or (case.is_likely and case.first in untestable):
                        if any(witness.host not in self.found for witness in case.witnesses):
                            self.found[case.first.host] = case
                    else:
                        self.cases.append(case)


class _Evidence:
    """What the starts of one stage say about one symptom."""

    def __init__(self, starts: list[Start], symptom: str, bad: Collection[str]) -> None:
        starts, self._bad = sorted(starts, key=lambda start: start.began), set(bad)
        failures = [start for start in starts if start.symptom == symptom]
        outlived = 2 * max(failure.seconds for failure in failures) + _OUTLIVES_BY_SECONDS
        self._sound = {s for s in starts if s.is_done or (not s.symptom and s.seconds > outlived)}
        self._starts_on = Counter(start.host for start in starts)
        culprits = self._culprits(failures)
        tasks, traits = {c.task for c in culprits}, _traits_of(culprits) - _traits_of(self._sound)
        self._unexplained = {f for f in failures if f.task not in tasks and not f.traits & traits}
        self.since_sound: dict[str, list[Start]] = defaultdict(list)
        """By host: what has failed there, or still may, since the last start that did well."""
        self._strays: Counter[str] = Counter()
        """By host: the failures after which something did well there."""
        for start in starts:
            if start in self._sound:
                before = self.since_sound.pop(start.host, ())
                self._strays[start.host] += sum(earlier.has_ended for earlier in before)
            elif start in self._unexplained or not start.has_ended:
                self.since_sound[start.host].append(start)

    def cases(self) -> list[Case]:
        rows = {
            host: row
            for host, starts in self.since_sound.items()
            if host not in self._bad and (row := list(takewhile(lambda s: s.has_ended, starts)))
        }
        doubted = self._bad | {host for host, row in rows.items() if Case(row).is_serious}
        sound = [start for start in self._sound if start.host not in doubted]

        def case(row: list[Start]) -> Case:
            host, since = row[0].host, row[0].began
            others = sound if len(row) > 1 else []  # a lone failure, the usual kind, needs none
            witnesses = [s for s in others if s.host != host and s.began + s.seconds >= since]
            return Case(row, witnesses, len(row) == self._starts_on[host], self._may_be_chance(row))

        return [case(row) for row in rows.values()]

    def still_supports(self, case: Case) -> bool:
        host = case.first.host
        rest = [f for f in self._unexplained if f.host == host and f.began >= case.first.began]
        are_enough = len(Case(rest).tasks) >= min(len(case.tasks), _ENOUGH_TASKS)
        has_witness = any(start.host != host for start in self._sound)
        return are_enough and has_witness and not self._may_be_chance(rest)

    def _may_be_chance(self, row: list[Start]) -> bool:
        strays = self._strays.total() - self._strays[row[0].host]
        starts = strays + len(self._sound)
        return strays > 0 and starts * (strays / starts) ** len(row) > _NEGLIGIBLE_CHANCE

    def _culprits(self, failures: list[Start]) -> list[Start]:
        """A failure of each task whose fault has gone with it from host to host."""
        sound_hosts = {start.host for start in self._sound} - self._bad
        sound_traits = {start.traits for start in self._sound}
        by_task: dict[str, list[Start]] = defaultdict(list)
        for failure in failures:
            by_task[failure.task].append(failure)
        for start in self._sound:
            by_task.pop(start.task, None)

        def is_at_fault(own: list[Start]) -> bool:
            hosts = {failure.host for failure in own}
            if len(hosts) != _MOST_HOSTS_OF_A_TASK:
                return len(hosts) > _MOST_HOSTS_OF_A_TASK
            # Both hosts may be bad, unless the other has run its like, or nothing speaks for it.
            if hosts & self._bad:
                return bool(hosts & sound_hosts)
            return own[0].traits not in sound_traits

        return [own[0] for own in by_task.values() if is_at_fault(own)]


def _traits_of(starts: Iterable[Start]) -> Traits:
    return frozenset().union(*{start.traits for start in starts})
