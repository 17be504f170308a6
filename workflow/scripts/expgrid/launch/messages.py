"""The lines with which a launch begins and ends."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from expgrid.errors import abridge
from expgrid.grid.tasks import Task
from expgrid.plan.changes import why_it_runs
from expgrid.plan.inventory import State
from expgrid.plan.jobs import Job, Plan
from expgrid.project import Project
from expgrid.report.receipt import Finished
from expgrid.store import files
from expgrid.store.folder import Store
from expgrid.store.verdict import failure_line
from expgrid.units import count

_MOST_LOG_EXCERPTS = 3


def opening(
    project: Project, plan: Plan, to_run: Sequence[Job], backend: str | None
) -> Iterator[str]:
    grid = project.grid
    done = sum(len(job.tasks) for job in plan.jobs if job.state == "done")
    pending = sum(len(job.tasks) for job in to_run)
    left_out = len(grid.tasks) - done - pending
    shares = f"{done:,} done, {pending:,} to run"
    shares += f", {left_out:,} not asked for" if left_out else ""
    yield _headline(project, len(grid.runs), len(grid.tasks), shares, backend)
    width = max(map(len, grid.stages))
    for name in grid.stages:
        jobs = [job for job in to_run if job.task.stage.name == name]
        whys = Counter(why_it_runs(plan, job) for job in jobs)
        if shared := sum(len(job.tasks) - 1 for job in jobs):
            whys["equal to another and computed with it"] = shared
        if whys:
            yield f"  {name:<{width}}  " + abridge(
                (f"{n:,} {why}" for why, n in whys.most_common()), 5
            )
    if to_run:
        yield _gpu_budget(project, to_run)
    if outdated := _outdated_elsewhere(plan, to_run):
        yield f"This also outdates {count(outdated, 'finished task')} outside this launch."
    if silent := [str(job) for job in to_run if job.state == "unknown"]:
        yield f"No word from {abridge(silent)}: waiting, unless you run `expgrid cancel` on it."
    if strays := [found.label for found in plan.strays()]:
        yield (
            f"Still live, but no longer in the grid: {abridge(strays, 20)}. "
            "To stop that work: expgrid cancel --stray"
        )


def nothing_to_run(project: Project, grid: Finished, backend: str) -> str:
    return _headline(project, grid.runs, grid.tasks, f"{grid.tasks:,} done, 0 to run", backend)


def _headline(project: Project, runs: int, tasks: int, shares: str, backend: str | None) -> str:
    size = f"{count(runs, 'run')}, {count(tasks, 'task')}"
    place = f"site {project.site.name}{f', back end {backend}' if backend else ''}"
    return f"{project.grid.source.name}: {size}: {shares} ({place})"


def _gpu_budget(project: Project, to_run: Sequence[Job]) -> str:
    hours, unbounded = 0.0, 0
    for job in to_run:
        resources, stage = project.resources(job.task), job.task.stage.settings
        hours += resources.gpus * (resources.time or 0) * (stage.slices + stage.retries) / 3600
        unbounded += bool(resources.gpus and resources.time is None)
    amount = f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"
    if unbounded:
        others = f"; the others use at most {amount}" if hours else ""
        return f"GPU-hours: no bound, since {count(unbounded, 'GPU task')} set no time{others}."
    return f"GPU-hours: at most {amount}."


def _outdated_elsewhere(plan: Plan, to_run: Sequence[Job]) -> int:
    """Finished work that read something which -R or -F is about to retire."""
    retired = {found.execution.key for job in to_run for found in job.displaces}
    inside, outdated = set(to_run), 0
    for job in plan.jobs if retired else ():
        for found in plan.executions_of(job.task):
            if found.state == "done" and not retired.isdisjoint(found.read() or ()):
                retired.add(found.execution.key)
                outdated += job not in inside
    return outdated


def closing(plan: Plan, launched: Sequence[Task]) -> Iterator[str]:
    jobs = list(map(plan.job, launched))
    failed = [job for job in jobs if job.state == "failed"]
    for position, job in enumerate(failed):
        log = job.execution.file("stderr.log")
        yield failure_line(job.execution, ", ".join(map(str, job.tasks)), job.reason, job.detail)
        if position < _MOST_LOG_EXCERPTS:
            lines = [line for line in files.tail(log, 6) if not line.startswith("[expgrid]")]
            yield from (f"    | {line[:200]}" for line in lines[-3:])
    yield tally(Counter(job.state for job in plan.jobs for _ in job.tasks), plan.store)
    if any(job.is_live and job.execution.submission() for job in jobs):
        yield "Submitted tasks go on. Repeat the command to follow them, or run: expgrid cancel"


def tally(tasks: Mapping[State, int], store: Store) -> str:
    states = ", ".join(f"{n:,} {state}" for state, n in Counter(tasks).most_common())
    return f"Tasks: {states}. Tables: {os.path.relpath(store.results)}/tables"
