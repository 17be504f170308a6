"""A final metric against a parameter: a line for each setting of the other swept parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from expgrid.errors import UserError, abridge, suggest
from expgrid.grid.runs import Run, sweep_keys, value_text
from expgrid.report.measurements import Measurements
from expgrid.report.metrics import as_metric, is_number
from expgrid.report.plots.chart import DIVERGED, Chart, Line, panel_title
from expgrid.report.readers.content import STEP_NAMES
from expgrid.report.results import parameters
from expgrid.report.samples import Sample, take_samples


def sweep_chart(
    measurements: Measurements, typed: str, x: str, runs: Sequence[Run], is_log_x: bool | None
) -> Chart:
    settings = _settings(measurements, x, runs)
    metric, grid = measurements.find(typed, "METRIC"), measurements.grid
    per = grid.stages[measurements.metrics[metric][0].stage].per
    axes = [axis for axis in grid.file.axes if axis in per and axis != x]
    groups: dict[tuple[str, str, str | None], list[Run]] = defaultdict(list)
    for run in runs:
        groups[panel_title(run, axes), _label(measurements, run, x), settings[run]].append(run)
    samples = take_samples(measurements, [metric], list(groups.values()))[metric]
    if not any(sample.values for sample in samples):
        absence = f'no finished task has a number for "{typed}" yet'
        raise UserError(measurements.with_causes(absence))

    values = list(dict.fromkeys(value for _, _, value in groups if value is not None))
    numbers = _as_numbers(values)
    positions = dict(zip(values, numbers or range(len(values)), strict=True))
    chart = Chart(x, metric, is_sweep=True, is_categorical=not numbers)
    chart.ticks = {position: value for value, position in positions.items()}
    chart.is_log_x = _suits_log(sorted(chart.ticks)) if is_log_x is None else is_log_x
    if chart.is_log_x and min(chart.ticks) <= 0:
        raise UserError(f"--log-x: not all values of {x} are positive numbers")
    lines: dict[tuple[str, str], dict[float | None, Sample]] = defaultdict(dict)
    remarks: dict[str, list[str]] = defaultdict(list)
    for (title, label, value), sample in zip(groups, samples, strict=True):
        lines[title, label][None if value is None else positions[value]] = sample
        if sample.note:
            name = f"{label} {x}={value}" if value else label
            remarks[sample.note].append(f"{name} ({title})" if title else name)
    for (title, label), points in lines.items():
        if any(sample.values for sample in points.values()):
            chart.panels.setdefault(title, {})[label] = _line(points)
    chart.notes = [f"{abridge(places)}: {note}." for note, places in remarks.items()]
    return chart


def _settings(measurements: Measurements, x: str, runs: Sequence[Run]) -> dict[Run, str | None]:
    """Each run's value of the parameter or axis."""
    grid = measurements.grid
    every = {
        run: params | run.axes
        for run, params in zip(grid.runs, parameters(measurements), strict=True)
    }
    if x not in (known := dict.fromkeys(key for run in runs for key in every[run])):
        remedy = suggest(x, known)
        if x in STEP_NAMES:
            remedy = f"for a curve, drop --x and give its stage curves: {{file: LOG, step: {x}}}"
        raise UserError(f'--x: "{x}" is no parameter or axis of these runs; {remedy}')
    return {run: every[run].get(x) for run in runs}


def _label(measurements: Measurements, run: Run, x: str) -> str:
    """The variant, less the parameter that is drawn."""
    swept = sweep_keys(measurements.grid.file.experiments[run.experiment]) - {x}
    others = (f"{key}={value_text(run.params[key])}" for key in sorted(swept & run.params.keys()))
    return " ".join([run.experiment, *others])


def _as_numbers(values: list[str]) -> list[float] | None:
    """None if any is text, or if two are one number, as 1.1 and 1.10 are."""
    numbers = [float(number) for number in map(as_metric, values) if is_number(number)]
    return numbers if len(set(numbers)) == len(values) else None


def _suits_log(positions: list[float]) -> bool:
    """Whether they are spread more evenly on a logarithmic scale."""
    if len(positions) < 3 or positions[0] <= 0 or positions[-1] < 8 * positions[0]:
        return False
    linear, log = np.diff(positions), np.diff(np.log(positions))
    return bool(log.max() / log.sum() < linear.max() / linear.sum())


def _line(points: dict[float | None, Sample]) -> Line:
    """An experiment that lacks the parameter is a level."""
    x = sorted(position for position in points if position is not None)
    samples = [points[position] for position in x] or [points[None]]
    mean, std = np.array([(s.mean, s.std) for s in samples], dtype=float).T
    mean[abs(mean) >= DIVERGED] = np.nan
    counts = np.array([len(sample.values) for sample in samples])
    return Line(
        np.array(x, dtype=float), mean, std, counts, max(sample.expected for sample in samples)
    )
