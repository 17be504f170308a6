"""What the Snakefile's rules call: stamps, dependencies and resources."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Callable
from functools import cached_property
from typing import Any

from expgrid import runner
from expgrid.errors import UserError, suggest
from expgrid.launch.controller import Invocation, Launch
from expgrid.plan.jobs import Job
from expgrid.plan.selection import select_tasks
from expgrid.project import Project
from expgrid.store.execution import RUNNER_LOG, STAMP, Execution
from expgrid.store.formats import FOREIGN_EXECUTOR

Wildcards = Any


class GridRules:
    """The object that Snakefiles know as `grid`."""

    def __init__(self, project: Project, *, is_controller: bool) -> None:
        self.project, self.is_controller = project, is_controller
        self.reset()
        results = project.grid.results
        is_inside = results.is_relative_to(project.root)
        self.results = str(results.relative_to(project.root) if is_inside else results)
        self.stages = [StageRule(self, name) for name in project.grid.stages]
        self.runner = shlex.join(runner.COMMAND)

    def reset(self) -> None:
        """Forget any launch and its plan. Snakemake may go on to a report of what it has done."""
        self.launch = Launch(self.project, Invocation())
        """Replaced while Snakemake executes; this one serves drawings."""
        self.is_fed = False
        self.fed: set[Job] = set()
        """In a large launch: the jobs that join the DAG one by one, once they are ready."""
        vars(self).pop("jobs_by_id", None)

    def everything(self, _: Wildcards) -> list[str]:
        """The stamps that make the selected part of the grid complete."""
        if self.is_fed or self.launch.finished:
            return []
        jobs = [job for job in self.launch.wanted if self.is_in_dag(job)]
        needed = {need for job in jobs for need in (*job.needs, *job.trainers)}
        return [self.stamp(job) for job in jobs if job not in needed]

    def stamps(self, stage: str, names: str = "*") -> Callable[[Wildcards], list[str]]:
        """For the `input:` of a rule of your own: wait for these tasks, and follow their changes.

        `names` is a glob, which may hold your rule's wildcards.
        """
        self._require_stage(stage)
        return lambda wildcards: list(
            dict.fromkeys(map(self.stamp, self._jobs(stage, names, wildcards).values()))
        )

    def dirs(self, stage: str, names: str = "*") -> Callable[[Wildcards], list[str]]:
        """For the `params:` of a rule of your own: the {dir} of each of those tasks."""
        self._require_stage(stage)
        return lambda wildcards: [
            f"{self.folder(job.execution)}/out"
            for job in self._jobs(stage, names, wildcards).values()
        ]

    def is_in_dag(self, job: Job) -> bool:
        """Finished tasks stay out of the DAG, which keeps launches quick, unless it is drawn."""
        invocation = self.launch.invocation
        return job.state != "done" or not (invocation.is_real or invocation.is_dry_run)

    def priority(self, job: Job) -> int:
        """Live work first, so that limits count it; then later stages, so that runs finish."""
        stages = list(self.project.grid.stages)
        rank = len(stages) if job.is_live else stages.index(job.task.stage.name)
        return (rank + 1) * len(self.launch.plan.jobs) - job.position

    def folder(self, execution: Execution) -> str:
        return f"{self.results}/store/{execution.key}"

    def stamp(self, job: Job) -> str:
        return f"{self.folder(job.execution)}/{STAMP}"

    @cached_property
    def jobs_by_id(self) -> dict[str, Job]:
        return {job.execution.id: job for job in self.launch.plan.jobs}

    def _jobs(self, stage: str, names: str, wildcards: Wildcards) -> dict[str, Job]:
        pattern = f"{stage}/{names.format(**dict(wildcards.items()))}"
        jobs = {
            t.name: self.launch.plan.job(t)
            for t in select_tasks(self.project.grid.tasks, [pattern])
        }
        return {name: job for name, job in jobs.items() if job in self.launch.wanted}

    def _require_stage(self, stage: str) -> None:
        if stage not in self.project.grid.stages:
            raise UserError(f'no stage "{stage}"; {suggest(stage, self.project.grid.stages)}')


class StageRule:
    def __init__(self, grid: GridRules, name: str) -> None:
        self._grid, self.name = grid, name
        self.is_local = grid.project.grid.stages[name].settings.local
        folder = f"{grid.results}/store/{name}/{{execution}}"
        self.stamp, self.log = f"{folder}/{STAMP}", f"{folder}/{RUNNER_LOG}"

    def needs(self, wildcards: Wildcards) -> list[str]:
        grid = self._grid
        job = self._job(wildcards) if grid.is_controller else None
        # A worker runs with its trainers. Its own job comes after theirs, and only confirms.
        needs = (job.trainers or job.needs) if job and job not in grid.fed else []
        return [grid.stamp(need) for need in needs if grid.is_in_dag(need)]

    def folder(self, wildcards: Wildcards) -> str:
        return os.path.dirname(self.stamp).replace("{execution}", wildcards.execution)

    def task(self, wildcards: Wildcards) -> str:
        return str(self._job(wildcards)) if self._grid.is_controller else self.name

    def cpus(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "cpus") or 1)

    def threads(self, wildcards: Wildcards) -> int:
        """On this machine a trainer's job also stands for its share of the workers."""
        grid = self._grid
        task = self._job(wildcards).task if grid.is_controller else None
        if task is None or not task.team or task.trainers:
            return self.cpus(wildcards)
        cpus = sum(grid.project.resources(member).cpus or 1 for member in task.team)
        return math.ceil(cpus / sum(not member.trainers for member in task.team))

    def gpus(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "gpus"))

    def mem_mb(self, wildcards: Wildcards) -> int:
        return int(self._request(wildcards, "mem") or 0)

    def minutes(self, wildcards: Wildcards) -> int | None:
        seconds = self._request(wildcards, "time")
        return math.ceil(seconds / 60) if seconds else None

    def gpu_share(self, wildcards: Wildcards) -> int:
        if not self._grid.is_controller:
            return 0
        launch, job = self._grid.launch, self._job(wildcards)
        return launch.backend_of(job).gpu_share(launch.project, launch.demand(job))

    def priority(self, wildcards: Wildcards) -> int:
        return self._grid.priority(self._job(wildcards)) if self._grid.is_controller else 0

    def site_resources(self) -> dict[str, Any]:
        """The site's limits on jobs, and its settings as the stock Slurm plugin reads them."""
        site = self._grid.project.site
        slurm = site.settings(self.name).slurm
        extra = [*slurm.extra, *([f"--exclude={','.join(slurm.exclude)}"] if slurm.exclude else [])]
        resources = {
            **dict.fromkeys(site.job_limits(self.name), 1),
            # Snakemake clamps `threads` to the cores of the login node.
            "cpus_per_task": self.cpus,
            "gpu_model": lambda wildcards: self._gpu_model(wildcards, slurm.gpu_type),
            "slurm_account": slurm.account,
            "slurm_partition": slurm.partition,
            "qos": slurm.qos,
            "constraint": slurm.constraint,
            "slurm_extra": shlex.join(extra),
        }
        return {key: value for key, value in resources.items() if value}

    def _gpu_model(self, wildcards: Wildcards, default: str | None) -> str | None:
        return (self._request(wildcards, "gpu_type") or default) if self.gpus(wildcards) else None

    def _job(self, wildcards: Wildcards) -> Job:
        return self._grid.jobs_by_id[wildcards.execution]

    def _request(self, wildcards: Wildcards, key: str) -> Any:
        grid = self._grid
        execution = grid.project.store.execution(self.name, wildcards.execution)
        if not grid.is_controller:  # a Snakemake that some executor started on a node
            return dict(execution.task())[key]
        if key == "mem" and grid.launch.invocation.backend == FOREIGN_EXECUTOR:
            record = execution.record()
            if record and record["state"] == "queued" and record["retries_used"]:
                return record["mem"]
        return getattr(grid.project.resources(self._job(wildcards).task), key)
