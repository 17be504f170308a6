"""What a table is to show: the grid's `report`, with the command line over it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from expgrid.errors import UserError, suggest
from expgrid.report.measurements import Measurements
from expgrid.report.metrics import is_number

_DIRECTIONS = {"min": True, "max": False}


class Criterion(NamedTuple):
    metric: str | None
    """None while no task has reported it."""
    lower_is_better: bool


@dataclass(frozen=True)
class Request:
    metric: str
    lower_is_better: bool | None
    """None if nobody has said; then nothing is the best."""
    axes: tuple[str, ...]
    """Those that the metric can depend on. The last is spread out and averaged across."""
    select_on: Criterion | None = None
    baseline: str | None = None
    confidence: float = 0.95


def make_request(
    measurements: Measurements,
    *,
    metric: str | None = None,
    lower_is_better: bool | None = None,
    across: str | None = None,
    select_on: str | None = None,
    all_variants: bool = False,
    baseline: str | None = None,
    confidence: float = 0.95,
) -> Request:
    grid = measurements.grid
    report = grid.file.report
    name = _shown_metric(measurements, metric)
    is_lower = _direction(measurements, name) if lower_is_better is None else lower_is_better
    criterion = None
    if select_on:
        if report.select_on and select_on == _split(report.select_on)[0]:
            select_on = report.select_on  # with its min: or max:
        criterion = _criterion(measurements, select_on, is_lower, "--select-on", name)
    elif report.select_on and not all_variants and _has_sweeps(measurements):
        # A table of training times, say, must still pick the variants that the main table does.
        direction = report.lower_is_better if metric and metric != report.metric else is_lower
        where = grid.document.where(("report", "select_on"))
        criterion = _criterion(measurements, report.select_on, direction, where, name)
    per = grid.stages[measurements.metrics[name][0].stage].per
    axes = [axis for axis in grid.file.axes if axis in per]
    if across is not None:
        if across not in axes:
            raise UserError(f'--across: {name} has no axis "{across}"; {suggest(across, axes)}')
        axes.sort(key=lambda axis: axis == across)
    if "experiment" not in per:
        criterion = None
    return Request(name, is_lower, tuple(axes), criterion, baseline, confidence)


def _shown_metric(measurements: Measurements, typed: str | None) -> str:
    grid = measurements.grid
    where = "--metric" if typed else grid.document.where(("report", "metric"))
    if not (typed := typed or grid.file.report.metric):
        if not measurements.numeric:
            remedy = "have a command write {dir}/metrics.json, or set its stage's metrics"
            raise UserError(f"no finished task reports a metric; wait for one, {remedy}")
        last = measurements.metrics[measurements.numeric[-1]][0]
        return next(name for name in measurements.numeric if measurements.metrics[name][0] == last)
    name = measurements.find(typed, where)
    others = [other for other in measurements.metrics if other != name]
    is_finished = all(unit.state == "done" for unit in measurements.plan.units)
    if typed == measurements.awaited and others and is_finished:
        raise UserError(f'{where}: no task reports "{typed}"; {suggest(typed, others)}')
    if name not in measurements.numeric:
        raise UserError(f'{where}: "{typed}" is text, which has no mean; see tables/runs.csv')
    return name


def _criterion(
    measurements: Measurements, typed: str, lower_is_better: bool, where: str, shown: str
) -> Criterion:
    typed, own = _split(typed)
    lower_is_better = lower_is_better if own is None else own
    try:
        return Criterion(measurements.find(typed, where), lower_is_better)
    except UserError:
        # While the grid's main metric is still to come, this one may be too.
        runs = measurements.grid.runs
        has_results = any(is_number(measurements.value(run, shown)) for run in runs)
        if has_results and not measurements.awaited:
            raise
        return Criterion(None, lower_is_better)


def _direction(measurements: Measurements, metric: str) -> bool:
    """Whether the grid says that lower is better for this metric."""
    report = measurements.grid.file.report
    typed, own = _split(report.select_on or "")
    with suppress(UserError):
        if own is not None and measurements.find(typed, "report.select_on") == metric:
            return own
    return report.lower_is_better


def _split(criterion: str) -> tuple[str, bool | None]:
    """The metric, and whether lower is better if min: or max: says so."""
    prefix, _, rest = criterion.partition(":")
    return (rest, _DIRECTIONS[prefix]) if rest and prefix in _DIRECTIONS else (criterion, None)


def _has_sweeps(measurements: Measurements) -> bool:
    runs = measurements.grid.runs
    return len({run.variant for run in runs}) > len({run.experiment for run in runs})
