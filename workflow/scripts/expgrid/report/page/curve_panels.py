"""The geometry of the learning curves. The templates draw them, at less cost than matplotlib."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from expgrid.errors import abridge
from expgrid.report.curves import Numbers
from expgrid.report.measurements import Measurements, Reporter
from expgrid.report.plots.chart import MOST_LINES, Chart, Line, Style, spans_of
from expgrid.report.plots.learning import LearningCurves, replicas_by_line, unread_note
from expgrid.report.text import printable

SIDE = 1000
"""Of a panel's view box, which is stretched to its place."""
_MOST_POINTS = 150
_MOST_METRICS = 12
_MOST_LINES_IN_ALL = 600


class Stroke(NamedTuple):
    label: str
    style: Style
    band: str
    faint: str
    """The whole mean, if some of it is of fewer replicas."""
    firm: str


class Panel(NamedTuple):
    title: str
    x_ends: tuple[str, str]
    y_ends: tuple[str, str]
    strokes: list[Stroke]


class Sheet(NamedTuple):
    """One metric."""

    name: str
    x_label: str
    legend: list[tuple[str, Style]]
    notes: list[str]
    panels: list[Panel]


class CurvesSection(NamedTuple):
    sheets: list[Sheet]
    notes: list[str]


def curves_section(measurements: Measurements) -> CurvesSection | None:
    """Of the stages that set `curves`."""
    grid = measurements.grid
    if not any(form.settings.curves for stage in grid.stages.values() for form in stage.in_use):
        return None
    every = replicas_by_line(measurements, grid.runs)
    lines = {
        place: units
        for place, units in every.items()
        if units[0].task.stage.settings.curves and any(unit.history for unit in units)
    }
    if len(lines) > _MOST_LINES_IN_ALL or len({label for _, _, label in lines}) > MOST_LINES:
        return CurvesSection([], ["There are too many to draw here. See `expgrid plot`."])
    room = min(_MOST_LINES_IN_ALL // max(len(lines), 1), _MOST_METRICS)
    main = grid.file.report.numbers
    shown: dict[Reporter, set[str]] = {reporter: set() for reporter, _, _ in lines}

    def wants(reporter: Reporter, key: str) -> bool:
        if len(shown[reporter]) < room or {key, f"{reporter}.{key}"} & main:
            shown[reporter].add(key)
        return key in shown[reporter]

    curves = LearningCurves(measurements, lines, most_points=_MOST_POINTS, wants=wants)
    charts = curves.charts()
    names = sorted(charts, key=lambda name: (name not in main, "loss" not in name))
    notes = unread_note(curves.problems)
    if left_out := [name for name in curves.names.values() if name not in charts]:
        notes.append(f"Only in `expgrid plot`: {abridge(left_out, 8)}.")
    if not (charts or notes):
        notes.append("No task has logged a step yet.")
    return CurvesSection(
        [_sheet(name, charts[name]) for name in names], list(map(printable, notes))
    )


def _sheet(name: str, chart: Chart) -> Sheet:
    styles = chart.styles()
    spread = [f"Lines and bands are the {chart.spread()}."] if chart.spread() else []
    gaps = ["A line is faint where it is of fewer replicas."] if chart.has_gaps() else []
    drawable = {
        title: lines
        for title, lines in chart.panels.items()
        if any(line.counts.any() for line in lines.values())
    }
    return Sheet(
        printable(name),
        printable(chart.x_label),
        [(printable(label), style) for label, style in styles.items()],
        list(map(printable, (*spread, *gaps, *chart.notes))),
        [_panel(title, lines, styles) for title, lines in drawable.items()],
    )


def _panel(title: str, lines: dict[str, Line], styles: dict[str, Style]) -> Panel:
    spreads = {label: np.nan_to_num(line.std) for label, line in lines.items()}
    bounds = {
        label: (line.mean - spreads[label], line.mean + spreads[label])
        for label, line in lines.items()
    }
    left, right = _ends([line.x for line in lines.values()])
    bottom, top = _ends([bound for pair in bounds.values() for bound in pair])

    def points(x: Numbers, y: Numbers) -> str:
        across, down = (x - left) / (right - left), (top - y) / (top - bottom)
        return " ".join(map(str, np.rint(SIDE * np.c_[across, down]).astype(int).ravel().tolist()))

    strokes = []
    for label, line in lines.items():
        x, (low, high), present = line.x, bounds[label], spans_of(line.counts > 0)
        band = "".join(
            f"M{points(x[s], low[s])} {points(x[s][::-1], high[s][::-1])}z" for s in present
        )
        faint, firm = (
            "".join(f"M{points(x[s], line.mean[s])}h0" for s in spans)  # h0: a point shows too
            for spans in ([] if line.is_complete.all() else present, spans_of(line.is_complete))
        )
        strokes.append(Stroke(printable(label), styles[label], band, faint, firm))
    x_ends, y_ends = ((_tick(a), _tick(b)) for a, b in ((left, right), (bottom, top)))
    return Panel(printable(title), x_ends, y_ends, strokes)


def _tick(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value:.4g}"


def _ends(arrays: list[Numbers]) -> tuple[float, float]:
    values = np.concatenate(arrays)
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    margin = 0 if high > low else abs(low) / 10 or 1
    return low - margin, high + margin
