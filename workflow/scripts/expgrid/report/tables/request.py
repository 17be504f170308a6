"""What a table is to show: the grid's `report`, with the command line over it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from expgrid.errors import UserError, suggest
from expgrid.grid.values import split_direction
from expgrid.report.measurements import Measurements
from expgrid.report.metrics import is_number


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


def make_requests(
    measurements: Measurements,
    *,
    metrics: Sequence[str] = (),
    lower_is_better: bool | None = None,
    across: str | None = None,
    select_on: str | None = None,
    all_variants: bool = False,
    baseline: str | None = None,
    confidence: float = 0.95,
) -> list[Request]:
    """One for each metric. All pick the same variants."""
    grid = measurements.grid
    known = _directions_in_grid(measurements)
    shown = _shown_metrics(measurements, metrics, lower_is_better, known)
    criterion = None
    if select_on or (grid.file.report.select_on and not all_variants and _has_sweeps(measurements)):
        criterion = _criterion(measurements, select_on, shown, known)
    per = {name: grid.stages[measurements.metrics[name][0].stage].per for name in shown}
    axes = [axis for axis in grid.file.axes if any(axis in own for own in per.values())]
    if across is not None:
        if across not in axes:
            problem = f'{" or ".join(shown)} has no axis "{across}"'
            raise UserError(f"--across: {problem}; {suggest(across, axes)}")
        axes.sort(key=lambda axis: axis == across)
    return [
        Request(
            name,
            is_lower,
            tuple(axis for axis in axes if axis in per[name]),
            criterion if "experiment" in per[name] else None,
            baseline,
            confidence,
        )
        for name, is_lower in shown.items()
    ]


def make_request(
    measurements: Measurements, *, metric: str | None = None, all_variants: bool = False
) -> Request:
    """For this metric, or the grid's main one."""
    metrics = [metric] if metric else []
    return make_requests(measurements, metrics=metrics, all_variants=all_variants)[0]


def _shown_metrics(
    measurements: Measurements,
    typed: Sequence[str],
    lower_is_better: bool | None,
    known: dict[str, bool],
) -> dict[str, bool | None]:
    """By name, whether lower is better."""
    grid = measurements.grid
    where = "--metric" if typed else grid.document.where(("report", "metric"))
    wanted = [*map(split_direction, typed)] or [(name, None) for name in grid.file.report.names]
    shown: dict[str, bool | None] = {}
    for text, own in wanted or [(_default_metric(measurements), None)]:
        if (name := _numeric_metric(measurements, text, where)) in shown:
            raise UserError(f'{where}: "{name}" is named twice; remove one')
        said = (own, lower_is_better, known.get(name))
        shown[name] = next((word for word in said if word is not None), None)
    return shown


def _default_metric(measurements: Measurements) -> str:
    if not measurements.numeric:
        remedy = "have a command write {dir}/metrics.json, or set its stage's metrics"
        absence = f"no finished task reports a metric; wait for one, {remedy}"
        raise UserError(measurements.with_causes(absence))
    last = measurements.metrics[measurements.numeric[-1]][0]
    return next(name for name in measurements.numeric if measurements.metrics[name][0] == last)


def _numeric_metric(measurements: Measurements, typed: str, where: str) -> str:
    name = measurements.find(typed, where)
    others = [other for other in measurements.metrics if other not in measurements.awaited]
    is_finished = all(unit.state == "done" for unit in measurements.plan.units)
    if typed in measurements.awaited and others and is_finished:
        absence = f'{where}: no task reports "{typed}"; {suggest(typed, others)}'
        raise UserError(measurements.with_causes(absence))
    if name not in measurements.numeric:
        remedy = "see tables/runs.csv, or if it is a number in quotes, add it to report.metric"
        raise UserError(f'{where}: "{typed}" is text, which has no mean; {remedy}')
    return name


def _directions_in_grid(measurements: Measurements) -> dict[str, bool]:
    """Whether lower is better, for the metrics of which the grid says so."""
    report = measurements.grid.file.report
    written = [*map(split_direction, [*filter(None, [report.select_on]), *report.metrics])]
    said = [(report.select_on, report.main_is_lower)] if report.select_on else []
    # A list's first metric may well be a loss, so there "higher" does not go without saying.
    if len(report.metrics) == 1 or "lower_is_better" in report.model_fields_set:
        with suppress(UserError):
            main = report.names[0] if report.names else _default_metric(measurements)
            said.append((main, report.lower_is_better))
    directions = {}
    for typed, is_lower in (*said, *written):  # min: and max: have the last word
        with suppress(UserError):
            if is_lower is not None:
                directions[measurements.find(typed, "report")] = is_lower
    return directions


def _criterion(
    measurements: Measurements,
    typed: str | None,
    shown: dict[str, bool | None],
    known: dict[str, bool],
) -> Criterion:
    grid = measurements.grid
    report, (first, is_first_lower) = grid.file.report, next(iter(shown.items()))
    where = "--select-on" if typed else grid.document.where(("report", "select_on"))
    text, own = split_direction(typed or report.select_on or "")
    written = dict(map(split_direction, [*report.metrics, report.select_on or ""]))
    # A table of training times, say, must still pick the variants that the main table does.
    is_main = not report.names or first in measurements.candidates(report.names[0])
    is_of_grid = text == split_direction(report.select_on or "")[0]
    said = [own, written.get(text)]
    said += [] if is_of_grid else [shown.get(text), known.get(text)]
    said += [is_first_lower] if is_main or not is_of_grid else []
    is_lower = next((word for word in said if word is not None), report.main_is_lower)
    try:
        return Criterion(measurements.find(text, where), is_lower)
    except UserError:
        # While the grid's main metric is still to come, this one may be too.
        has_results = any(is_number(measurements.value(run, first)) for run in grid.runs)
        if has_results and not measurements.awaited:
            raise
        return Criterion(None, is_lower)


def _has_sweeps(measurements: Measurements) -> bool:
    runs = measurements.grid.runs
    return len({run.variant for run in runs}) > len({run.experiment for run in runs})
