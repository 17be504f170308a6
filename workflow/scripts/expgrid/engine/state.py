"""What the rules, the scheduler and the executor share, and the map between jobs and units."""

from __future__ import annotations

from collections import Counter
from typing import Any

from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.control.launch import Launch
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.store.execution import STAMP

Wildcards = Any
SnakemakeJob = Any


class State:
    def __init__(self, project: Project, *, is_controller: bool) -> None:
        self._project = project
        self.is_controller = is_controller
        """False in a Snakemake that some executor has started on a node."""
        results = project.grid.results
        is_inside = results.is_relative_to(project.root)
        self.store = f"{results.relative_to(project.root) if is_inside else results}/store"
        """As the rules write it."""
        self.stage_of: dict[str, str] = {}
        """By the name of its rule."""
        self.is_reporting = False
        self.follow(None)

    def follow(self, launch: Launch | None, *, is_fed: bool = False) -> None:
        """With no launch, the rules describe the whole grid, as drawings and reports need."""
        self.launch, self.is_fed = launch, is_fed
        self.wants_everything = False
        """Whether the targets include `grid.everything`. Known once the DAG is built."""
        self.is_under_way = False
        """Whether the DAG has been built, and the launch has begun."""
        self.awaits_searches = False
        """Whether the DAG holds trials, or jobs that must wait for their end."""
        self.held_back: set[str] = set()
        """The executions in the DAG that `stop_after` has kept from running."""
        self.fed: Counter[str] = Counter()
        """How many jobs of each stage will join the DAG later."""
        self.has_own_rules = False
        """Whether a rule of the user's has asked for tasks."""
        self.agenda_of_own_rules: Agenda | None = None
        """The one before a reload or a choice. A rule's params must name what it waits for."""
        self._drawn: Agenda | None = None
        self._by_id: dict[str, Unit] = {}

    @property
    def project(self) -> Project:
        return self.launch.project if self.launch else self._project

    @property
    def agenda(self) -> Agenda:
        if self.launch:
            return self.launch.agenda
        self._drawn = self._drawn or Agenda(self.project, Invocation())
        return self._drawn

    def unit(self, execution_id: str) -> Unit:
        if self.launch and (unit := self.launch.to_run.get(execution_id)):
            return unit
        if execution_id not in self._by_id:  # a later plan may have it
            self._by_id |= {unit.execution.id: unit for unit in self.agenda.plan.units}
        return self._by_id[execution_id]

    def unit_of(self, job: SnakemakeJob) -> Unit | None:
        """None for a job of the user's own rules."""
        is_task = not job.is_group() and job.rule.name in self.stage_of
        return self.unit(job.wildcards.execution) if is_task else None

    def is_in_dag(self, unit: Unit) -> bool:
        """Finished tasks stay out of the DAG, which keeps launches quick, unless it is drawn."""
        if self.launch is None:
            return True
        return unit.state != "done" and not (
            unit.task.is_trial and self.launch.agenda.searches.is_over(unit)
        )

    def folder(self, unit: Unit) -> str:
        return f"{self.store}/{unit.execution.key}"

    def stamp(self, unit: Unit) -> str:
        return f"{self.folder(unit)}/{STAMP}"
