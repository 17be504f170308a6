"""A chart as a figure for a paper, at the size at which it will be printed."""

from __future__ import annotations

import io
import math
import textwrap
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, NullLocator, ScalarFormatter

from expgrid.report.plots.chart import Chart, Line, Style, spans_of
from expgrid.report.text import printable

COLUMN_INCHES, PAGE_INCHES = 3.3, 6.8
_NARROWEST_PANEL_INCHES = 1.55
_LETTERS_PER_INCH = 15
_X_LABEL_INCHES = 0.15
_MARKERS_PER_CURVE = 4
_FAINT = 0.35
_SETTINGS: Any = {
    **dict.fromkeys(("font.size", "axes.titlesize"), 8),
    **dict.fromkeys(("xtick.labelsize", "ytick.labelsize"), 7),
    **dict.fromkeys(("legend.fontsize", "legend.title_fontsize"), 7),
    **dict.fromkeys(("axes.linewidth", "xtick.major.width", "ytick.major.width"), 0.6),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "xtick.major.pad"), 2.5),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "legend.frameon"), False),
    "axes.formatter.useoffset": False,
    "axes.axisbelow": True,
    "lines.linewidth": 1.1,
    "lines.markersize": 3,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.fonttype": "none",
    "svg.hashsalt": "expgrid",
}
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
FORMATS = tuple(_UNDATED)


@dataclass(frozen=True)
class Look:
    width: float | None = None
    is_log_y: bool = False
    y_range: tuple[float, float] | None = None


def render(chart: Chart, look: Look, kind: str) -> bytes:
    """The same chart gives the same bytes."""
    with mpl.rc_context(_SETTINGS):
        figure = _figure(chart, look)
        figure.savefig(content := io.BytesIO(), format=kind, dpi=300, metadata=_UNDATED[kind])
    return content.getvalue()


def _figure(chart: Chart, look: Look) -> Figure:
    width = look.width or (COLUMN_INCHES if len(chart.panels) <= 4 else PAGE_INCHES)
    rows = math.ceil(len(chart.panels) / max(int(width / _NARROWEST_PANEL_INCHES), 1))
    columns = math.ceil(len(chart.panels) / rows)
    figure = Figure(layout="constrained")
    heading_inches = _add_legend(figure, chart, width)
    panel_inches = min(max(0.62 * width / columns, 1.45), 2.4)
    figure.set_size_inches(width, rows * panel_inches + heading_inches + _X_LABEL_INCHES)
    styles = chart.styles()
    for index, (title, lines) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(rows, columns, index + 1)
        axes.set_title(_text(title, width / columns - 0.1), pad=3)
        if index % columns == 0:
            axes.set_ylabel(_text(chart.y_label, panel_inches))
        if index + columns >= len(chart.panels):
            axes.set_xlabel(_text(chart.x_label, width / columns))
        _set_x_axis(axes, chart, width / columns)
        for label, line in lines.items():
            turn = (list(styles).index(label) + 0.5) / len(styles)
            if not len(line.x):
                _draw_level(axes, line, styles[label])
            elif chart.is_sweep:
                _draw_sweep(
                    axes,
                    line,
                    styles[label],
                    turn if chart.is_categorical else 0.5 if chart.is_scatter else None,
                )
            else:
                _draw_curve(axes, line, styles[label], turn)
        _set_y_axis(axes, look)
    return figure


def _add_legend(figure: Figure, chart: Chart, width: float) -> float:
    """Returns its height in inches."""
    with_points = {name for own in chart.panels.values() for name in own if len(own[name].x)}
    entries = []
    for label, style in chart.styles().items():
        handle = Line2D([], [], marker=style.marker if label in with_points else "", **_pen(style))
        if chart.is_categorical and label in with_points:
            handle.set_linestyle("")
        entries.append((handle, label))
    if chart.has_gaps():
        hollow: Any = {"marker": "o", "markerfacecolor": "white", "linestyle": ""}
        look = hollow if chart.is_sweep else {"alpha": _FAINT}
        entries.append((Line2D([], [], color="0.3", **look), "fewer replicas"))
    labels = [_text(label, width - 0.4) for _, label in entries]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = math.ceil(len(labels) / max(int(width / (0.4 + longest / _LETTERS_PER_INCH)), 1))
    legend = figure.legend(
        [handle for handle, _ in entries],
        labels,
        loc="outside upper center",
        ncols=math.ceil(len(labels) / rows),
        title=chart.spread() or None,
        columnspacing=1.2,
        handlelength=2.4,
        handletextpad=0.5,
        labelspacing=0.3,
        borderpad=0,
    )
    return legend.get_window_extent().height / figure.dpi


def _set_y_axis(axes: Axes, look: Look) -> None:
    axes.grid(axis="y", color="0.9", linewidth=0.5)
    if look.is_log_y:
        axes.set_yscale("log", nonpositive="mask")
    low, high = axes.set_ylim(look.y_range) if look.y_range else axes.get_ylim()
    if not look.is_log_y or high < 20 * low:  # too few powers of ten to label it
        axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axes.yaxis.set_major_formatter(ScalarFormatter())
        axes.yaxis.set_minor_locator(NullLocator())


def _set_x_axis(axes: Axes, chart: Chart, inches: float) -> None:
    if chart.is_log_x:
        axes.set_xscale("log", nonpositive="mask")
    if chart.is_sweep and _suits_ticks(chart):
        labels = [_text(label, 1.2) for label in chart.ticks.values()]
        is_tight = len(labels) * (1 + max(map(len, labels))) > _LETTERS_PER_INCH * (inches - 0.3)
        slanted: Any = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
        axes.set_xticks(list(chart.ticks), labels, **(slanted if is_tight else {}))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.margins(x=0.08)
        if chart.is_categorical:
            axes.set_xlim(-0.5, len(labels) - 0.5)
    elif not chart.is_log_x:
        x = np.concatenate([line.x for line in chart.lines()])
        most = 5 if x.max() < 100 else int(2 * inches) + 1
        ticks = MaxNLocator(most, steps=[1, 2, 5, 10], integer=all(x % 1 == 0))
        axes.xaxis.set_major_locator(ticks)
        if x.max() >= 10_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))


def _suits_ticks(chart: Chart) -> bool:
    """Whether a sweep's own values are far enough apart to label the axis."""
    positions = sorted(chart.ticks)
    gaps = np.diff(np.log(positions) if chart.is_log_x else positions)
    return chart.is_categorical or all(gaps > gaps.sum() / 12)


def _draw_curve(axes: Axes, line: Line, style: Style, turn: float) -> None:
    """Noise blurs dashes, so there are a few markers too, which the lines set in `turn`."""
    low, high = line.mean - line.std, line.mean + line.std
    axes.fill_between(line.x, low, high, color=style.colour, alpha=0.18, linewidth=0)
    marked = ((np.arange(_MARKERS_PER_CURVE) + turn) * len(line.x) / _MARKERS_PER_CURVE).astype(int)
    lone = [span.start for span in spans_of(line.counts > 0) if span.stop - span.start == 1]
    pen: Any = _pen(style) | {"marker": style.marker, "markevery": sorted({*marked, *lone})}
    if not line.is_complete.all():
        axes.plot(line.x, line.mean, alpha=_FAINT, **pen)
    axes.plot(line.x, np.where(line.is_complete, line.mean, np.nan), **pen)
    axes.vlines(line.x[lone], low[lone], high[lone], color=style.colour, linewidth=0.8)


def _draw_sweep(axes: Axes, line: Line, style: Style, turn: float | None) -> None:
    """Given a `turn`, its points stand beside the others', and no line joins them."""
    x = line.x if turn is None else line.x + 0.6 * (turn - 0.5)
    bars: Any = {"elinewidth": 0.8, "capsize": 1.5, "capthick": 0.8}
    axes.errorbar(x, line.mean, line.std, fmt="none", color=style.colour, **bars)
    if turn is None:
        axes.plot(x, line.mean, **_pen(style))
    for chosen, face in ((line.is_complete, style.colour), (~line.is_complete, "white")):
        axes.plot(x[chosen], line.mean[chosen], style.marker, color=style.colour, mfc=face)


def _draw_level(axes: Axes, line: Line, style: Style) -> None:
    (mean,), (std,) = line.mean, line.std
    axes.axhline(mean, alpha=1 if line.is_complete.all() else _FAINT, **_pen(style))
    axes.axhspan(mean - std, mean + std, color=style.colour, alpha=0.18, linewidth=0)


def _pen(style: Style) -> dict[str, Any]:
    return {"color": style.colour, "linestyle": (0, style.dashes) if style.dashes else "-"}


def _text(text: str, inches: float) -> str:
    """Between dollar signs, matplotlib would read a formula."""
    lines = textwrap.wrap(printable(text), max(int(inches * _LETTERS_PER_INCH), 8), max_lines=4)
    return "\n".join(lines).replace("$", r"\$")
