"""Give Snakemake a large grid's jobs a few at a time, as they become ready.

It takes milliseconds to add a job to the DAG, and looks at every waiting job again each time one
ends. Fed this way, a launch starts at once and costs the same per task at any size. Snakemake
still decides what fits, and there is always a ready job of each kind for it to choose.
"""

from __future__ import annotations

import heapq
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from typing import Any

from expgrid.launch.rules import GridRules
from expgrid.plan.jobs import Job

# Up to this many jobs, Snakemake gets the whole DAG, and its own counts and tables are right.
_FEED_ABOVE = int(os.environ.get("EXPGRID_FEED_ABOVE", 200))
_READY_PER_KIND = 2


def stages_to_feed(workflow: Any, grid: GridRules) -> set[str] | None:
    """The stages that the command line asks for, or None to build the DAG as usual."""
    launch, settings, stages = grid.launch, workflow.dag_settings, grid.project.grid.stages
    if not launch.invocation.is_real or launch.invocation.hands_over or launch.finished:
        return None
    users = [
        rule
        for rule in workflow.rules
        if any(grid.everything in (item, getattr(item, "callable", None)) for item in rule.input)
    ]
    is_plain = (
        [(rule.name, rule.norun) for rule in users] == [("all", True)]
        and "all" in (settings.targets or [workflow.default_target])
        and {*settings.until, *settings.omit_from} <= stages.keys()
        and not (settings.batch or settings.allowed_rules or settings.target_jobs)
        and not workflow.scheduling_settings.prioritytargets
    )
    if not is_plain or sum(job.state != "done" for job in launch.wanted) <= _FEED_ABOVE:
        return None
    before = {name: {*s.needs, *filter(None, [s.settings.during])} for name, s in stages.items()}
    asked_for = set(settings.until or stages)
    for name in reversed(stages):
        asked_for |= before[name] if name in asked_for else set()
    for name in stages:
        if name in settings.omit_from or not before[name] <= asked_for:
            asked_for.discard(name)
    return asked_for


class Feed:
    def __init__(
        self, workflow: Any, grid: GridRules, stages: set[str], in_dag: Collection[Job | None]
    ) -> None:
        """`in_dag` are jobs that a rule of the user's own has drawn into the DAG."""
        self._workflow, self._grid = workflow, grid
        jobs = [
            job
            for job in grid.launch.wanted
            if job.state != "done" and job.task.stage.name in stages and job not in in_dag
        ]
        grid.fed = set(jobs)
        self._unfinished_needs: Counter[Job] = Counter()
        self._dependents: dict[Job, list[Job]] = defaultdict(list)
        self._ready: dict[Hashable, list[tuple[int, Job]]] = defaultdict(list)
        self._offered: dict[Hashable, list[Any]] = defaultdict(list)
        self._next_id = len(workflow.dag._jobid)
        for job in jobs:
            for need in job.trainers or job.needs:
                if need.state != "done":
                    self._unfinished_needs[job] += 1
                    self._dependents[need].append(job)
            if not self._unfinished_needs[job]:
                self._make_ready(job)

    def __len__(self) -> int:
        return len(self._grid.fed)

    def __bool__(self) -> bool:
        return True

    def top_up(self) -> None:
        untaken = self._workflow.dag._ready_jobs
        for kind, ready in self._ready.items():
            offered = self._offered[kind] = [job for job in self._offered[kind] if job in untaken]
            while ready and len(offered) < _READY_PER_KIND:
                offered.append(self._add(heapq.heappop(ready)[1]))

    def finished(self, snakemake_job: Any, job: Job | None) -> None:
        for dependent in self._dependents.pop(job, ()) if job else ():
            self._unfinished_needs[dependent] -= 1
            if not self._unfinished_needs[dependent]:
                self._make_ready(dependent)
        if job in self._grid.fed:
            self._remove(snakemake_job)

    def _make_ready(self, job: Job) -> None:
        # Jobs of one kind ask for the same resources, so none can hide one that would fit.
        kind = (job.task.stage, *job.task.overrides(), len(job.task.team), job.is_live)
        heapq.heappush(self._ready[kind], (job.position, job))

    def _add(self, job: Job) -> Any:
        workflow, dag = self._workflow, self._workflow.dag
        rule = workflow.get_rule(job.task.stage.name)
        added = workflow.async_run(
            dag.new_job(rule, wildcards_dict={"execution": job.execution.id})
        )
        dag._jobid[added], self._next_id = self._next_id, self._next_id + 1
        dag._priority[added] = self._grid.priority(job)
        dag.reason(added).missing_output.update(added.output)
        dag._needrun.add(added)
        dag._ready_jobs.add(added)
        return added

    def _remove(self, job: Any) -> None:
        dag = self._workflow.dag
        for members in (dag._needrun, dag._finished):
            members.discard(job)
        for table in (dag._jobid, dag._priority, dag._reason, dag._dependencies, dag.depending):
            table.pop(job, None)
        for product in job.products():
            dag.job_cache.pop((job.rule, product), None)
        dag.job_factory.cache.pop((job.rule.name, *sorted(job.wildcards_dict.items())), None)
