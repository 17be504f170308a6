"""Tell the launch when its searches can choose, and keep back the jobs that wait for that."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from expgrid.control.choosing import take_up_choices
from expgrid.control.console import say
from expgrid.engine import internals
from expgrid.engine.state import SnakemakeJob, State
from expgrid.errors import UserError, describe
from expgrid.plan.unit import Unit


class Choices:
    def __init__(self, dag: Any, state: State, resolved: dict[SnakemakeJob, Unit]) -> None:
        """`resolved` are the tasks that Snakemake has found by itself."""
        assert state.launch
        self._dag, self._state, self._launch = dag, state, state.launch
        self._held: set[SnakemakeJob] = set()
        self._complaint = ""
        if self._launch.invocation.is_real:
            self._held = {job for job, unit in resolved.items() if self._launch.is_held(unit)}
            has_trials = any(unit.task.is_trial for unit in resolved.values())
            state.awaits_searches = has_trials or bool(self._held)
            internals.hold_back(dag, self._held)

    def take_turn(self, fed: Set[SnakemakeJob]) -> None:
        """`fed` are the jobs that come from the launch's queue, which holds none back."""
        if self._launch.agenda.searches.has_news and not self._launch.was_interrupted:
            self._choose()
        if self._launch.agenda.searches.rungs:
            self._held.update(filter(self._must_not_run, self._dag.ready_jobs - fed))
            self._state.awaits_searches |= bool(self._held)
        internals.hold_back(self._dag, self._held)

    def _must_not_run(self, job: SnakemakeJob) -> bool:
        """A checkpoint may bring in an undecided task, and a trial may turn out to need no more."""
        if (unit := self._state.unit_of(job)) is None:
            return False
        return unit.task.is_undecided or not self._launch.agenda.plan.has(unit.task)

    def _choose(self) -> None:
        state, before = self._state, self._launch.agenda
        if state.has_own_rules:  # they get the new winner in the next round
            state.agenda_of_own_rules = state.agenda_of_own_rules or before
            state.awaits_searches = True
        try:
            take_up_choices(self._launch)
        except (UserError, OSError) as error:  # live tasks go on, and the next turn tries again
            if self._complaint != (complaint := describe(error)):
                say(f"warning: a search cannot go on: {complaint}")
            self._complaint = complaint
