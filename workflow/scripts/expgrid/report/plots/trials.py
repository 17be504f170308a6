"""A metric against a parameter that is tuned: a point for each trial, and a panel per search."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from expgrid.errors import UserError
from expgrid.grid.runs import value_text
from expgrid.grid.search.search import Search, Trial
from expgrid.grid.space import Range, number_in
from expgrid.report.measurements import Measurements
from expgrid.report.plots.chart import DIVERGED, Chart, Line, panel_title
from expgrid.report.samples import take_samples
from expgrid.report.searches import flaws


def trials_chart(
    measurements: Measurements,
    typed: str,
    x: str,
    searches: Sequence[Search],
    is_log_x: bool | None,
) -> Chart:
    series = {
        (panel_title(search.finals[0], search.tune.per), label): (search, trials)
        for search in searches
        for label, trials in _series(search).items()
    }
    values = [trial.values[x] for _, trials in series.values() for trial in trials]
    numbers = {value_text(value): number_in(value) for value in values}
    chart = Chart(x, typed, is_sweep=True, is_scatter=True, is_categorical=None in numbers.values())
    positions = {
        text: float(place if chart.is_categorical else number or 0)
        for place, (text, number) in enumerate(numbers.items())
    }
    chart.ticks = {position: text for text, position in positions.items()}
    dimensions = (search.tune.space.get(x) for search in searches)
    is_log = all(isinstance(own, Range) and own.scale == "log" for own in dimensions)
    chart.is_log_x = is_log if is_log_x is None else is_log_x
    if chart.is_log_x and min(chart.ticks) <= 0:
        raise UserError(f"--log-x: not all values of {x} are positive numbers")
    for (title, label), (search, trials) in series.items():
        scores = np.array(_scores(measurements, typed, search, trials), dtype=float)
        if (is_drawn := abs(scores) < DIVERGED).any():
            at = np.array([positions[value_text(trial.values[x])] for trial in trials])[is_drawn]
            spread, counts = np.full(len(at), np.nan), np.ones(len(at), dtype=np.int64)
            line = Line(at, scores[is_drawn], spread, counts, 1)
            chart.panels.setdefault(title, {})[label] = line
        if flawed := flaws(trials):
            chart.notes.append(f"{' '.join(filter(None, (label, title)))}: {flawed}.")
    if not chart.panels:
        raise UserError(measurements.with_causes(f'no trial has a number for "{typed}" yet'))
    return chart


def _series(search: Search) -> dict[str, list[Trial]]:
    variant, series = search.finals[0].variant, {}
    for rung in (rung for rung in search.rungs if rung.has_begun):
        budget = search.tune.budgets[rung.number].items()
        series[variant + "".join(f" {key}={value}" for key, value in budget)] = rung.trials
    return series | ({f"{variant}, chosen": [search.winner]} if search.winner else {})


def _scores(
    measurements: Measurements, typed: str, search: Search, trials: list[Trial]
) -> list[float | None]:
    """Of its own metric, those that decided, as far as there are any."""
    if typed == search.tune.metric_name and all(trial.is_scored for trial in trials):
        return [trial.score for trial in trials]
    metric = measurements.find(typed, "METRIC")
    samples = take_samples(measurements, [metric], [trial.runs for trial in trials])[metric]
    return [None if sample.left_out else sample.mean for sample in samples]
