"""expgrid plot"""

from __future__ import annotations

import math
import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from expgrid.cli.common import add_project_options, open_project
from expgrid.errors import UserError
from expgrid.plan.changes import if_accepted
from expgrid.report.code_lines import absence_line, waiting_line
from expgrid.report.measurements import Measurements
from expgrid.report.plots.chart import MOST_LINES, Chart
from expgrid.report.plots.drawing import COLUMN_INCHES, FORMATS, PAGE_INCHES, Look, render
from expgrid.report.plots.learning import learning_chart
from expgrid.report.plots.sweeps import sweep_chart
from expgrid.report.plots.trials import trials_chart
from expgrid.report.searches import searches_among
from expgrid.report.text import printable

_MOST_PANELS = 60


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("metric", metavar="METRIC", help="the curve to draw, or with --x a final metric")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="a .pdf, .svg or .png")
    add("--x", metavar="PARAMETER", help="draw the final value against this parameter or axis")
    add("--log-x", action=BooleanOptionalAction, help="a logarithmic scale (if --x suits one)")
    add("--log-y", action="store_true", help="a logarithmic scale")
    add(
        "--ylim", type=float, nargs=2, metavar=("LOW", "HIGH"), help="for all panels (each its own)"
    )
    add("--xlabel", metavar="TEXT", help="in place of the step's or the parameter's name")
    add("--ylabel", metavar="TEXT", help="in place of the metric's name")
    widths = f"{COLUMN_INCHES}, or {PAGE_INCHES} for over four panels"
    add("--width", type=float, metavar="INCHES", help=f"as it will be printed ({widths})")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    output: Path = arguments.output
    if (kind := output.suffix.lower().removeprefix(".")) not in FORMATS:
        raise UserError(f"{output}: unknown format; end it in .pdf, .svg or .png")
    look = _look(arguments)
    chart = _chart(arguments)
    chart.x_label, chart.y_label = (
        arguments.xlabel or chart.x_label,
        arguments.ylabel or chart.y_label,
    )
    _require_drawable(chart, look)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        content = render(chart, look, kind)
    output.write_bytes(content)
    complaints = dict.fromkeys(_in_our_words(str(warning.message), kind) for warning in caught)
    for note in filter(None, (*chart.notes, *complaints)):
        _note(note)


def _note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def _look(arguments: Namespace) -> Look:
    if arguments.width is not None and not 2 <= arguments.width <= 20:
        raise UserError(f"--width: give inches from 2 to 20; a column has about {COLUMN_INCHES}")
    if arguments.ylim:
        low, high = arguments.ylim
        if not (0 if arguments.log_y else -math.inf) < low < high < math.inf:
            raise UserError("--ylim: give the lower number first, and with --log-y positive ones")
    return Look(arguments.width, arguments.log_y, arguments.ylim and tuple(arguments.ylim))


def _chart(arguments: Namespace) -> Chart:
    project = open_project(arguments, is_for_reading=True)
    plan, runs = project.plan(), project.chosen_runs
    measurements = Measurements(plan)
    for note in filter(None, (waiting_line(if_accepted(plan)[1]), absence_line(plan))):
        _note(note)
    if arguments.x is None:
        return learning_chart(measurements, arguments.metric, runs, is_log_x=bool(arguments.log_x))
    selected = searches_among(plan, project.selected_runs)
    searches = [own for own in selected if arguments.x in own.tune.keys]
    if searches:
        return trials_chart(measurements, arguments.metric, arguments.x, searches, arguments.log_x)
    return sweep_chart(measurements, arguments.metric, arguments.x, runs, arguments.log_x)


def _require_drawable(chart: Chart, look: Look) -> None:
    sizes = {
        "lines": (len(chart.styles()), MOST_LINES),
        "panels": (len(chart.panels), _MOST_PANELS),
    }
    for things, (size, most) in sizes.items():
        if size > most:
            remedy = "choose runs with --config select=GLOB"
            raise UserError(f"{size:,} {things} are too many to read ({most} at most); {remedy}")
    if not any((line.mean > (0 if look.is_log_y else -math.inf)).any() for line in chart.lines()):
        kind = "positive value for --log-y" if look.is_log_y else "finite value"
        raise UserError(f"{printable(chart.y_label)} has no {kind}")


def _in_our_words(complaint: str, kind: str) -> str:
    if "missing from font" not in complaint and "natively" not in complaint:
        return complaint
    if kind == "svg":  # its viewer chooses the fonts
        return ""
    return "The font lacks some letters; write an .svg, or set font.family in a matplotlibrc."
