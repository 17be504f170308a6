"""Tell the launch when its searches can choose, and keep back the jobs that wait for that."""

from __future__ import annotations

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
        self._dag, self._state, self._launch, self._resolved = dag, state, state.launch, resolved
        self._held: set[SnakemakeJob] = set()
        self._complaint = ""
        if self._launch.invocation.is_real:
            self._held = {job for job, unit in resolved.items() if self._launch.is_held(unit)}
            has_trials = any(unit.task.is_trial for unit in resolved.values())
            state.awaits_searches = has_trials or bool(self._held)
            internals.hold_back(dag, self._held)

    def take_turn(self) -> None:
        if self._launch.agenda.searches.has_news and not self._launch.was_interrupted:
            self._choose()
        internals.hold_back(self._dag, self._held)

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
        # Trials turn out not to need the stages after the one that reports their metric.
        planned = self._launch.to_run
        self._held |= {j for j, unit in self._resolved.items() if unit.execution.id not in planned}
