"""Keep the tasks of doomed stages from starting, for as long as those are doomed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from queue import SimpleQueue

from expgrid.control.cancel import cancel
from expgrid.control.console import say
from expgrid.control.display import Display
from expgrid.control.doom import Cohort, DoomWatch, Failure
from expgrid.control.messages import failure_lines
from expgrid.control.ready_queue import ReadyQueue
from expgrid.control.withdrawal import erase_cancellation, still_waiting
from expgrid.errors import UserError, abridge, describe
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.text import printable


class Holdback:
    def __init__(self, display: Display, host_of: Callable[[Unit], str | None]) -> None:
        self._display, self._host_of, self._watch = display, host_of, DoomWatch(host_of)
        self.held: set[str] = set()
        """By execution id."""
        self.withdrawn: set[str] = set()
        """Those that had been started, and whose end the driver has yet to hear of."""
        self.needs_new_plan = False
        """Some that it has held may run after all."""
        self._dealt_with: set[Cohort] = set()
        self._announced: set[Cohort] = set()
        self._news: SimpleQueue[Callable[[], None]] = SimpleQueue()
        """From any thread, for the driver's."""

    @property
    def is_on(self) -> bool:
        return self._watch.limit is not None

    def follow(self, plan: Plan, again: Collection[str] = ()) -> None:
        """A new plan comes with a new queue, in which nothing is held until the next `review`."""
        self._take_in_news()
        self._watch.follow(plan, again)
        self.held, self._dealt_with, self.needs_new_plan = set(), set(), False

    def forget_plan(self) -> None:
        self._watch, self._news = DoomWatch(self._host_of), SimpleQueue()

    def failed(self, failure: Failure) -> None:
        self._news.put(lambda: self._watch.failed(failure))

    def excused(self, unit: Unit) -> None:
        self._news.put(lambda: self._watch.excused(unit))

    def succeeded(self, unit: Unit) -> None:
        self.withdrawn.discard(unit.execution.id)
        self._watch.succeeded(unit)

    def review(
        self, to_run: Mapping[str, Unit], queue: ReadyQueue, prepared: Collection[str]
    ) -> bool:
        """Act on the news. Returns whether it has held back more."""
        self._take_in_news()
        new = [cohort for cohort in self._watch.judge() if cohort not in self._dealt_with]
        self._lift(self._watch.doomed.keys())
        self._dealt_with.update(new)
        by_failure: dict[str, list[Cohort]] = defaultdict(list)
        for cohort in new:  # experiments that share their tasks are doomed together
            by_failure[self._watch.doomed[cohort][-1].unit.execution.id].append(cohort)
        for cohorts in by_failure.values():
            doomed = [u for u in self._watch.doomed_units(cohorts) if u.execution.id in to_run]
            self._hold(cohorts, doomed, queue, prepared)
        return bool(new)

    def take_back(self, unit: Unit) -> set[str]:
        """The executions that count as never started, unless the unit has really failed."""
        if (key := unit.execution.id) not in self.withdrawn:
            return set()
        self.withdrawn.remove(key)
        try:
            if erased := erase_cancellation(unit.execution):
                self.needs_new_plan |= key not in self.held
                return {execution.id for execution in erased}
        except (OSError, UserError) as error:
            say(f"{unit}: {describe(error)}")
        self.held.discard(key)
        self._display.reopened(unit)
        self._display.ended(unit)
        return set()

    def _take_in_news(self) -> None:
        while not self._news.empty():
            self._news.get()()

    def _lift(self, doomed: Collection[Cohort]) -> None:
        if lifted := self._dealt_with.difference(doomed):
            self._dealt_with -= lifted
            members = (unit for cohort in lifted for unit in self._watch.members(cohort))
            self.needs_new_plan |= any(unit.execution.id in self.held for unit in members)
        for cohort in sorted(self._announced.difference(doomed)):
            self._announced.remove(cohort)
            say(printable(f"{_named([cohort])} is no longer held back."))

    def _hold(
        self, cohorts: list[Cohort], units: list[Unit], queue: ReadyQueue, prepared: Collection[str]
    ) -> None:
        units = [unit for unit in units if unit.execution.id not in self.held]
        started = [unit for unit in units if unit.execution.id in prepared]
        waiting = still_waiting([unit.execution for unit in started if self._may_withdraw(unit)])
        self.withdrawn.update(execution.id for execution in waiting)
        held = [
            unit
            for unit in units
            if any(leader.execution.id in self.withdrawn for leader in unit.trainers or [unit])
            or not (unit.execution.id in prepared or unit.is_live)
        ]
        self.held.update(unit.execution.id for unit in held)
        queue.drop(held)
        self._display.held_back(held)
        if held and not self._announced.issuperset(cohorts):
            self._announced.update(cohorts)
            say("\n".join(_announcement(cohorts, self._watch.doomed[cohorts[0]], held)))
        try:
            warnings = cancel(waiting, at_once=True)
        except (OSError, UserError) as error:
            warnings = [f"jobs that are held back may still be queued: {describe(error)}"]
        for warning in warnings:
            say(printable(f"warning: {warning}"))

    def _may_withdraw(self, unit: Unit) -> bool:
        """One that has failed, and is queued again, is to show whether a host was at fault."""
        plan = self._watch.plan
        is_anothers = unit.is_live and plan.owners.of(unit.execution, is_live=True)
        # The driver follows each trainer, and would find a team put back before it had seen it end.
        stands_alone = all(member is unit or member.trainers for member in plan.team(unit))
        return stands_alone and not (is_anothers or self._watch.has_failed(unit))


def _announcement(
    cohorts: list[Cohort], failures: list[Failure], held: list[Unit]
) -> Iterator[str]:
    rest = count(sum(len(unit.tasks) for unit in held), "task")
    alike = f"{len(failures):,} have failed in the same way" if failures[1:] else "one has failed"
    yield printable(
        f"stop_after: {rest} held back in {_named(cohorts)}, where {alike} and none has succeeded. "
        "Other work goes on, and the next launch tries again."
    )
    yield from (f"  {line}" for line in failure_lines(failures[0].cause))


def _named(cohorts: list[Cohort]) -> str:
    return f"{cohorts[0].stage} of {abridge(cohort.experiment for cohort in cohorts)}"
