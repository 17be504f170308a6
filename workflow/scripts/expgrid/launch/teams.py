"""What a launch must see to for trainers and workers, which run only as a whole."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from expgrid.backends.base import Backend, Demand
from expgrid.errors import UserError
from expgrid.gpus.booking import place
from expgrid.gpus.probe import probe
from expgrid.plan.jobs import Job, Plan
from expgrid.store.team import Member, by_request

if TYPE_CHECKING:
    from expgrid.launch.controller import Launch


def reopen_workers(plan: Plan, *, is_real: bool) -> None:
    """A worker that was stopped by a trainer's failure is done, until that trainer runs again."""
    for job in plan.jobs:
        if job.trainers and job.state == "done" and any(t.state != "done" for t in job.trainers):
            job.state = "waiting"
            if is_real:
                job.execution.unstamp()


def with_teammates(launch: Launch, to_run: Sequence[Job]) -> list[Job]:
    """Adds the workers of trainers, which --until may have left out."""
    asked_for = set(to_run)
    for job in to_run:
        for member in launch.plan.team(job) if not job.trainers else ():
            if member.state != "done" and member not in asked_for:
                if not member.trainers:
                    problem = f"{job} shares its workers with {member}, which is left out"
                    raise UserError(f"{problem}; select the whole population")
                asked_for.add(member)
    return [job for job in launch.plan.jobs if job in asked_for]


def admit(launch: Launch, backend: Backend, demands: Sequence[Demand]) -> None:
    """Refuse a team that could never start, rather than let it wait for ever."""
    project = launch.project
    leads = [task for task, _ in demands if task.team and task is task.team[0]]
    if leads and not backend.runs_teams:
        where = project.grid.document.where(("stages", leads[0].team[-1].stage.name, "during"))
        remedy = "run this grid on one machine or with --profile slurm"
        raise UserError(f"{where}: this back end cannot run workers; {remedy}")
    for task in (member for lead in leads for member in lead.team if backend.name == "local"):
        if project.site.settings(task.stage.name).local.exec:
            where = project.site.where(task.stage.name, "local", "exec")
            raise UserError(f"{where}: trainers and workers cannot run through exec; use wrapper")
    with_gpus = [t for t in leads if any(project.resources(member).gpus for member in t.team)]
    if with_gpus and backend.name == "local":
        idle = [gpu._replace(used=0, processes=[]) for gpu in probe()]
        for lead in with_gpus:
            tasks = [m.task for group in groups(launch, launch.plan.job(lead)) for m in group]
            if isinstance(problem := place(tasks, idle, {}), str):
                where = project.where_requested(lead, "gpus")
                raise UserError(
                    f"{where}: {lead} and its team can never fit on this machine at once "
                    f"({problem}); ask for less, or let them share cards with gpu_mem"
                )


def groups(launch: Launch, job: Job) -> list[list[Member]]:
    """The requests of a team that is not yet on disk, if `job` is its first unfinished member."""
    team = [member for member in launch.plan.team(job) if member.state != "done"]
    if not team or team[0] is not job:
        return []
    tasks = [launch.preparer.task_file(member, launch.backend_of(member), "") for member in team]
    return by_request([Member(m.execution, t, t["mem"]) for m, t in zip(team, tasks, strict=True)])
