"""What waits for a search in one plan, and when it is time to plan again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection

from expgrid.control.scoring import awaited_units, reported, rungs_of
from expgrid.grid.search.search import Rung
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit


class SearchWatch:
    def __init__(self, plan: Plan, given_up: Collection[str], finished: Collection[str]) -> None:
        """Both are executions that the launch has seen end."""
        self._plan, self._searches = plan, plan.grid.searches
        self.rungs = rungs_of(plan)
        self._awaited = awaited_units(plan, self.rungs, given_up)
        self._rungs_of: dict[str, list[Rung]] = defaultdict(list)
        for rung, keys in self._awaited.items():
            for key in keys:
                self._rungs_of[key].append(rung)
        self._done: set[str] = set()
        # A cache may have shown the plan an older record.
        self.has_news = any(key in finished for key in self._rungs_of)

    def is_held(self, unit: Unit) -> bool:
        """It awaits a choice, or its choice may change with trials that are run again."""
        if not self._awaited or unit.state == "done" or unit.is_live:
            return False
        return all(
            task.is_undecided or any(self._awaited[rung] for rung in self._searches.awaited(task))
            for task in unit.tasks
        )

    def is_over(self, trial: Unit) -> bool:
        """Whether it is done, or has had its chance."""
        return not trial.task.is_undecided and trial.execution.id not in self._rungs_of

    def trials_before(self, unit: Unit) -> list[Unit]:
        """Those whose end it waits for."""
        rungs = self._searches.awaited(unit.task) if self.is_held(unit) else ()
        units = (self._plan.unit(task) for rung in rungs for task in rung.tasks)
        return [own for own in units if not self.is_over(own)]

    def succeeded(self, unit: Unit) -> None:
        self._done.add(key := unit.execution.id)
        for rung in self._rungs_of.get(key, ()):
            self._awaited[rung].discard(key)
            search = rung.search
            # The later stages of all its trials then have nothing to add.
            tells_stage = unit.task.stage.name in search.reporters[:-1] and (
                reported(unit, search.tune.metric_name) is not None
            )
            self.has_news |= tells_stage or not self._awaited[rung]

    def failed(self, unit: Unit, given_up: Collection[str]) -> None:
        if rungs := self._rungs_of.get(unit.execution.id):
            awaited = awaited_units(self._plan, rungs, given_up)
            for rung in rungs:
                self._awaited[rung] = awaited[rung] - self._done
                self.has_news |= not self._awaited[rung]
