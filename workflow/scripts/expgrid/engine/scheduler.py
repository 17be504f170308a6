"""A scheduler plugin that offers the launch's ready units to the one that the user chose.

Snakemake takes milliseconds to add a job to its DAG, and looks at every waiting job whenever one
ends. So only the heads of the launch's queue wait there, and finished tasks leave again.
"""

from __future__ import annotations

import itertools
import signal
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from snakemake_interface_scheduler_plugins.base import SchedulerBase
from snakemake_interface_scheduler_plugins.registry import SchedulerPluginRegistry

from expgrid.engine import internals, targets
from expgrid.engine.choices import Choices
from expgrid.engine.executor import prepare
from expgrid.engine.holds import Holds
from expgrid.engine.reloading import Reloader
from expgrid.engine.state import SnakemakeJob, State


def with_queue(workflow: Any, state: State, plugins: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments that make Snakemake use this scheduler."""
    plugin, settings = plugins["scheduler_plugin"], plugins["scheduler_settings"]
    if plugin.name == "ilp":  # the default, which starts a solver process for every decision
        plugin = SchedulerPluginRegistry().get_plugin("greedy")
        settings = plugins["greedy_scheduler_settings"]
    ours = partial(QueueScheduler, workflow, state, plugin.scheduler)
    return {"scheduler_plugin": replace(plugin, scheduler=ours), "scheduler_settings": settings}


class QueueScheduler(SchedulerBase):  # type: ignore[misc]
    def __init__(self, workflow: Any, state: State, chooser: Any, *arguments: Any) -> None:
        """Snakemake makes its scheduler once the DAG is built, so the launch begins here."""
        super().__init__(*arguments)
        assert state.launch
        self._workflow, self._state, self._launch = workflow, state, state.launch
        self._chooser = chooser(*arguments)
        self._rules = {stage: workflow.get_rule(rule) for rule, stage in state.stage_of.items()}
        self._offered: dict[str, SnakemakeJob] = {}
        """By execution id."""
        self._fed: set[SnakemakeJob] = set()
        self._reloader: Reloader | None = None

        jobs = internals.jobs_behind_targets(self.dag)
        resolved = {job: unit for job in jobs if (unit := state.unit_of(job))}
        in_dag = set(resolved.values())
        stages = targets.stages_to_feed(workflow, state)
        self._launch.begin(stages, taken=in_dag)
        state.is_under_way = True
        self._choices = Choices(self.dag, state, resolved)
        self._holds = Holds(workflow, state, self._fed)
        self._limits: dict[str, int] = {}
        """Those that the command line has left to us."""
        self._set_limits()
        self._times_planned, self._expected = self._launch.times_planned, len(self._launch.to_run)
        to_run = self._launch.to_run.values()
        state.fed.update(
            u.task.stage.name for u in to_run if u.task.stage.name in stages and u not in in_dag
        )
        self._jobids = itertools.count(internals.expect_jobs(self.dag, state.fed.total()))
        internals.after_each_job(self.dag, self._finished)
        workflow.async_run(self._offer_heads())
        state.fed.subtract(unit.task.stage.name for unit in self._launch.queue.heads())

    def dag_updated(self) -> None:
        self._chooser.dag_updated()

    def select_jobs(
        self,
        selectable_jobs: Sequence[SnakemakeJob],
        remaining_jobs: Sequence[SnakemakeJob],
        available_resources: Mapping[str, int],
        input_sizes: dict[Any, int],
    ) -> list[SnakemakeJob]:
        # Snakemake's handler would wait for running jobs, and keep the next launch out for days.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if not self._reloader:  # Snakemake makes its own scheduler after this one
            self._reloader = Reloader(self._workflow, self._state, self._fed, self._forget)
            internals.before_each_turn(self._workflow.scheduler, self._take_turn)
        # A limit that has been lowered may be overdrawn.
        free = {name: max(amount, 0) for name, amount in available_resources.items()}
        selected: list[SnakemakeJob] = []

        def choose(candidates: Collection[SnakemakeJob], *, only_first: bool = False) -> bool:
            if not candidates:
                return False
            chosen = self._chooser.select_jobs(list(candidates), remaining_jobs, free, input_sizes)
            ranked = sorted(chosen or (), key=lambda job: -job.priority)
            for job in ranked[:1] if only_first else ranked:
                selected.append(job)
                for name in free:
                    free[name] -= job.scheduler_resources.get(name, 0)
            return bool(chosen)

        others = set(selectable_jobs) - set(self._offered.values())
        live = {job for job in others if (unit := self._state.unit_of(job)) and unit.is_live}
        choose(live)  # first, so that limits count them
        # One at a time, since the unit behind a head may come before the other heads.
        while choose(self._offered.values(), only_first=True):
            del self._offered[key := selected[-1].wildcards.execution]
            self._launch.take(self._state.unit(key))
            self._workflow.async_run(self._offer_heads())
        choose(others - live)
        for job in selected:
            # Under a cluster's executor, ours never sees the jobs of local rules. If this fails,
            # so does the shell line, or it finds the files of the same version from before.
            if job.is_local and not self._workflow.local_exec:
                prepare(self._state, job, is_for_shell_line=True)
        return selected

    async def _finished(self, job: SnakemakeJob) -> None:
        if unit := self._state.unit_of(job):
            self._launch.finished(unit)
        if job in self._fed:
            self._forget(job)
        await self._offer_heads()

    def _take_turn(self, failed: set[SnakemakeJob]) -> None:
        assert self._reloader
        withdrawn = {job for job in failed if self._holds.take_back(job)}
        for job in withdrawn:
            self._reloader.overlook(job)
        for unit in filter(None, map(self._state.unit_of, failed - withdrawn)):
            self._launch.failed(unit)
        self._reloader.take_turn(failed - withdrawn)
        self._choices.take_turn(self._fed)
        has_other_heads = self._holds.take_turn()
        if has_other_heads or self._times_planned != self._launch.times_planned:
            self._workflow.async_run(self._offer_heads())

    def _set_limits(self) -> None:
        limits = dict.fromkeys(self._limits, sys.maxsize) | self._launch.limits()
        for name, limit in limits.items():
            is_ours = name in self._limits or name not in self._workflow.global_resources
            if is_ours and self._limits.get(name) != limit:
                self._limits[name] = limit
                internals.set_limit(self._workflow, name, limit)

    def _follow_new_plan(self) -> None:
        """The jobs on offer have the resources and priorities of the plan before."""
        while self._offered:
            self._forget(self._offered.popitem()[1])
        self._set_limits()
        internals.expect_jobs(self.dag, len(self._launch.to_run) - self._expected)
        self._times_planned, self._expected = self._launch.times_planned, len(self._launch.to_run)

    async def _offer_heads(self) -> None:
        if self._times_planned != self._launch.times_planned:
            self._follow_new_plan()
        heads = {unit.execution.id: unit for unit in self._launch.queue.heads()}
        for key in self._offered.keys() - heads.keys():
            self._forget(self._offered.pop(key))
        for key, unit in heads.items():
            if key not in self._offered:
                rule, number = self._rules[unit.task.stage.name], next(self._jobids)
                priority = self._state.agenda.priority(unit)
                job = await internals.add_ready_job(self.dag, rule, key, number, priority)
                self._offered[key] = job
                self._fed.add(job)

    def _forget(self, job: SnakemakeJob) -> None:
        self._fed.remove(job)
        internals.forget_job(self.dag, job)
