"""Searches in words: how far each has come, what it chose, and what to doubt about that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from expgrid.errors import abridge
from expgrid.grid.model import Resources
from expgrid.grid.runs import Run, value_text
from expgrid.grid.search.scores import NO_METRIC
from expgrid.grid.search.search import Rung, Search, Trial
from expgrid.grid.space import Range, number_in
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.budget import most_gpu_hours
from expgrid.report.metrics import read_metrics
from expgrid.report.text import printable

_MOST_LINES = 12
_EDGE = 0.05
_ENDED = ("done", "failed", "blocked")


def searches_among(plan: Plan, runs: Collection[Run] | None) -> list[Search]:
    """Those with a final or a trial among the runs. None stands for all."""
    return [
        search
        for search in plan.grid.searches
        if runs is None or any(run in runs for run in (*search.finals, *search.trial_runs))
    ]


def search_lines(
    plan: Plan,
    searches: Collection[Search],
    resources: Callable[[Task], Resources],
    to_run: Collection[Unit] = (),
) -> Iterator[str]:
    """`to_run` are a launch's units, among which failed ones get another chance."""
    lines = (f"Search {search}: {_progress(plan, search)}." for search in searches)
    yield from _capped(lines, "searches")
    again = set(to_run) if searches else ()
    units = [u for u in plan.units if u.state not in _ENDED or u in again] if searches else []
    runs = {run for own in searches for run in (*own.finals, *own.trial_runs)}
    kinds: dict[str, list[Task]] = {"trials": [], "finals": []}
    for task in (unit.task for unit in units if unit.task.tuned and unit.task.runs[0] in runs):
        kinds["trials" if task.is_trial else "finals"].append(task)
    for kind, tasks in kinds.items():
        if tasks:
            cost = most_gpu_hours(tasks, resources)
            yield f"  To come for {kind}: {count(len(tasks), 'task')}; GPU-hours: {cost}."
    doubts = (text for own in searches for text in (*_unscored(plan, own), *edges(own)))
    yield from _capped((f"warning: {text}" for text in doubts), "warnings")


def closing_lines(
    plan: Plan, searches: Collection[Search], resources: Callable[[Task], Resources]
) -> Iterator[str]:
    yield from search_lines(plan, searches, resources)
    if names := [str(own) for own in searches if not (own.winner or own.has_failed)]:
        remedy = "when those trials have ended, repeat the command to choose and go on"
        yield printable(f"Still to choose for {abridge(names)}: {remedy}.")


def chosen_values(search: Search) -> str:
    """Empty until there is a winner."""
    values = search.winner.values if search.winner else {}
    return "; ".join(f"{key} = {value_text(value)}" for key, value in values.items())


def criterion(search: Search) -> str:
    return f"the {'lowest' if search.tune.lower_is_better else 'highest'} {search.tune.metric_name}"


def outcome(search: Search) -> str:
    if search.winner:
        words = f"chose {chosen_values(search)} by {criterion(search)}, {search.winner.score:.4g}"
        words += f", among {count(len(search.points), 'trial')}"
    elif search.has_failed:
        words = f"no trial gave a number for {search.tune.metric_name}, so its finals are blocked"
    else:
        words = "has not chosen yet"
    flawed = flaws(trial for rung in search.rungs for trial in rung.trials)
    return f"{words} ({flawed})" if flawed else words


def flaws(trials: Iterable[Trial]) -> str:
    counts = Counter(trial.flaw for trial in trials if trial.flaw)
    return ", ".join(f"{n:,} {flaw}" for flaw, n in counts.items())


def rung_size(rung: Rung) -> str:
    budget = rung.search.tune.budgets[rung.number]
    at = "".join(f" at {key} = {value_text(value)}" for key, value in budget.items())
    return count(len(rung.trials), "trial") + at


def edges(search: Search) -> Iterator[str]:
    """Where better values may lie outside the space. Few parameters go below zero."""
    for key, dimension in search.tune.space.items() if search.winner else ():
        assert search.winner
        best = number_in(search.winner.values[key])
        numbers = {number_in(point[key]) for point in search.points}
        tried = sorted(number for number in numbers if number is not None)
        if best is None or len(tried) < max(len(numbers), 3):
            continue
        is_low, is_high, lowest = best == tried[0], best == tried[-1], tried[0]
        if isinstance(dimension, Range):
            share, lowest = dimension.share_below(best), dimension.low
            is_low, is_high = is_low or share <= _EDGE, is_high or share >= 1 - _EDGE
        if is_high or (is_low and lowest != 0):
            where = f"is at the {'upper' if is_high else 'lower'} edge of its range ({dimension})"
            value = value_text(search.winner.values[key])
            yield f"{search}: the chosen {key} = {value} {where}; widen it, and raise trials"


def _unscored(plan: Plan, search: Search) -> Iterator[str]:
    """The first trial that finished without the metric, and why."""
    metric = search.tune.metric_name
    for task in (task for rung in search.rungs for task in rung.tasks):
        score, unit = plan.grid.scores.of(task, metric), plan.unit(task)
        if score and score.flaw == NO_METRIC and score.execution == unit.execution.key:
            measured = read_metrics(unit)
            if metric.removeprefix(f"{task.stage.name}.") in measured.values:
                cause = "the next launch reads it again"
            else:
                cause = measured.problem or f"it has {abridge(measured.values) or 'no metrics'}"
            yield f"{task} gave no number for {metric}, so it cannot win; {cause}"
            return


def _progress(plan: Plan, search: Search) -> str:
    if search.winner or search.has_failed:
        return outcome(search)
    steps = []
    for rung in search.rungs:
        ended = sum(_has_ended(plan, trial) for trial in rung.trials)
        steps.append(rung_size(rung) + (f" ({ended:,} ended)" if ended else ""))
    finals = count(len(search.finals), "final")
    return f"{', then '.join(steps)}; then {finals} with the values of {criterion(search)}"


def _has_ended(plan: Plan, trial: Trial) -> bool:
    return all(plan.unit(task).state in _ENDED for task in trial.tasks)


def _capped(lines: Iterable[str], things: str) -> Iterator[str]:
    every = list(lines)
    yield from map(printable, every[:_MOST_LINES])
    if rest := len(every[_MOST_LINES:]):
        yield f"  and {rest:,} more {things}; `expgrid methods` lists all"
