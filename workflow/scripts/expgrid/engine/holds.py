"""Keep from Snakemake the jobs that `stop_after` holds back, and offer them again if it lets go."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from expgrid.control.console import say
from expgrid.engine import internals
from expgrid.engine.state import SnakemakeJob, State
from expgrid.errors import UserError, describe


class Holds:
    def __init__(self, workflow: Any, state: State, fed: Set[SnakemakeJob]) -> None:
        """`fed` are the jobs from the launch's queue. Any other stays held for the whole round."""
        assert state.launch
        self._workflow, self._state, self._launch, self._fed = workflow, state, state.launch, fed
        self._held: set[SnakemakeJob] = set()
        self._complaint = ""
        self._launch.news.wake_driver = lambda: internals.wake(workflow.scheduler)
        self._hold_ready_jobs()

    def take_back(self, job: SnakemakeJob) -> bool:
        """Whether a job has failed only because its task was taken out of the queue."""
        unit, is_fed = self._state.unit_of(job), job in self._fed
        if not (unit and self._launch.take_back(unit, is_from_queue=is_fed)):
            return False
        if not is_fed:
            self._state.held_back.add(unit.execution.id)
        return True

    def take_turn(self) -> bool:
        """Returns whether the launch's queue may have lost some of its heads."""
        launch = self._launch
        if launch.was_interrupted:
            return False
        has_held_more = launch.hold_back_the_doomed()
        if launch.holdback.needs_new_plan:
            try:
                launch.plan_again(launch.project)
            except (UserError, OSError) as error:  # live tasks go on, and the next turn tries again
                if self._complaint != (complaint := describe(error)):
                    say(f"warning: what was held back cannot go on: {complaint}")
                self._complaint = complaint
        self._hold_ready_jobs()
        return has_held_more

    def _hold_ready_jobs(self) -> None:
        dag, held = self._workflow.dag, self._launch.holdback.held
        for job in dag.ready_jobs - self._fed if held else ():
            if (unit := self._state.unit_of(job)) and unit.execution.id in held:
                self._held.add(job)
                self._state.held_back.add(unit.execution.id)
        internals.hold_back(dag, self._held)
