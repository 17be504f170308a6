"""The lines with which a launch begins and ends."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from expgrid.control.agenda import Agenda
from expgrid.errors import abridge
from expgrid.grid.stage_forms import every_form
from expgrid.plan.changes import why_it_runs
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.budget import most_gpu_hours
from expgrid.report.code_lines import code_lines
from expgrid.report.overview.failures import Cause, failures_by_cause
from expgrid.report.overview.usage import usage_line
from expgrid.report.searches import search_lines, searches_among
from expgrid.report.states import grid_size
from expgrid.report.text import printable
from expgrid.store import files
from expgrid.store.verdict import failure_line

_MOST_LOG_EXCERPTS = 3


def opening(agenda: Agenda, to_run: Sequence[Unit], backend: str | None) -> Iterator[str]:
    project, plan, grid = agenda.project, agenda.plan, agenda.project.grid
    done = sum(len(unit.tasks) for unit in plan.units if unit.state == "done")
    pending = sum(len(unit.tasks) for unit in to_run)
    left_out = len(grid.tasks) - done - pending
    shares = f"{done:,} done, {pending:,} to run"
    shares += f", {left_out:,} not asked for" if left_out else ""
    size = grid_size(grid)
    place = f"site {project.site.name}{f', back end {backend}' if backend else ''}"
    yield f"{grid.source.name}: {size}: {shares} ({place})"
    width = max(map(len, grid.stages))
    for name in grid.stages:
        units = [unit for unit in to_run if unit.task.stage.name == name]
        whys = Counter(why_it_runs(plan, unit, agenda.outdated) for unit in units)
        if shared := sum(len(unit.tasks) - 1 for unit in units):
            whys["equal to another and computed with it"] = shared
        if whys:
            listed = abridge((f"{n:,} {why}" for why, n in whys.most_common()), 5)
            yield f"  {name:<{width}}  {printable(listed)}"
    if to_run:
        yield gpu_budget(project, to_run)
    if to_run or not agenda.invocation.is_real:  # else the closing lines follow at once
        searches = searches_among(plan, project.selected_runs)
        yield from search_lines(plan, searches, project.resources, to_run)
    yield from map(printable, grid.defaults.news(every_form(grid.stages), has_work=bool(to_run)))
    yield from code_lines(plan, plan.units)
    if displaced := _displaced_elsewhere(plan, to_run):
        yield f"This also outdates {count(displaced, 'finished task')} outside this launch."
    if silent := [str(unit) for unit in to_run if unit.state == "unknown"]:
        yield f"No word from {abridge(silent)}: waiting, unless you run `expgrid cancel` on it."
    if strays := [found.label for found in plan.strays()]:
        yield on_strays(strays)


def on_strays(labels: Sequence[str]) -> str:
    return (
        f"Still live, but no longer in the grid: {abridge(labels, 20)}. "
        "To stop that work: expgrid cancel --stray"
    )


def gpu_budget(project: Project, to_run: Sequence[Unit]) -> str:
    return f"GPU-hours: {most_gpu_hours((unit.task for unit in to_run), project.resources)}."


def _displaced_elsewhere(plan: Plan, to_run: Sequence[Unit]) -> int:
    """Finished work that read something which -R or -F is about to retire."""
    retired = {found.execution.key for unit in to_run for found in unit.displaces}
    inside, displaced = set(to_run), 0
    for unit in plan.units if retired else ():
        for found in plan.executions_of(unit.task):
            if found.state == "done" and not retired.isdisjoint(found.read() or ()):
                retired.add(found.execution.key)
                displaced += unit not in inside
    return displaced


def closing(plan: Plan, units: Sequence[Unit], said: Collection[str]) -> Iterator[str]:
    """`units` are those that the launch has run, and `said` the refusals that it has shown."""
    failed = [unit for unit in units if unit.state == "failed" and unit.reason != "submit"]
    yield from _refusals([unit for unit in units if unit.reason == "submit"], said)
    for position, unit in enumerate(failed):
        log = unit.execution.file("stderr.log")
        yield failure_line(
            unit.execution, ", ".join(map(str, unit.tasks)), unit.reason, unit.detail
        )
        if position < _MOST_LOG_EXCERPTS:
            lines = [line for line in files.tail(log, 6) if not line.startswith("[expgrid]")]
            yield from (f"    | {line[:200]}" for line in lines[-3:])
    if units:
        yield from code_lines(plan, plan.units)
    yield from _balance(plan, units)


def summary(plan: Plan, units: Sequence[Unit], held: Collection[str]) -> Iterator[str]:
    """The closing lines for one who is not at the terminal: a few, however many have failed."""
    yield from _balance(plan, units)
    yield usage_line(plan.units, plan.unused())
    if names := [str(task) for u in plan.units if u.execution.id in held for task in u.tasks]:
        yield f"Held back by stop_after: {abridge(names)}"
    causes = failures_by_cause(units)
    for cause in causes[:_MOST_LOG_EXCERPTS]:
        yield from failure_lines(cause)
    if others := [name for cause in causes[_MOST_LOG_EXCERPTS:] for name in cause.names]:
        yield f"Failed in other ways: {abridge(others)}"


def failure_lines(cause: Cause) -> Iterator[str]:
    yield f"{printable(abridge(cause.names))} {cause.summary}"
    yield from (f"    | {line}" for line in cause.excerpt[-3:])
    if cause.log:
        yield f"    log: {cause.log}"


def _balance(plan: Plan, units: Sequence[Unit]) -> Iterator[str]:
    tasks = Counter(unit.state for unit in plan.units for _ in unit.tasks)
    states = ", ".join(f"{n:,} {state}" for state, n in tasks.most_common())
    yield f"Tasks: {states}. Tables: {os.path.relpath(plan.store.results)}/tables"
    if any(unit.is_live and unit.execution.submission() for unit in units):
        yield "Submitted tasks go on. Repeat the command to follow them, or run: expgrid cancel"


def _refusals(refused: Sequence[Unit], said: Collection[str]) -> Iterator[str]:
    by_words: dict[str, list[Unit]] = {}
    for unit in refused:
        by_words.setdefault(unit.detail, []).append(unit)
    for words, units in by_words.items():
        tasks = abridge(str(task) for unit in units for task in unit.tasks)
        if words in said:
            yield f"{tasks} failed (submit), for the reason given above"
        else:
            yield failure_line(units[0].execution, tasks, "submit", words)
