"""expgrid methods"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence

from expgrid.cli.common import add_project_options, open_project
from expgrid.errors import UserError
from expgrid.grid.runs import Run
from expgrid.plan.changes import if_accepted
from expgrid.plan.reading import read_plan
from expgrid.report.code_lines import absence_line, waiting_line
from expgrid.report.measurements import Measurements
from expgrid.report.methods import document
from expgrid.report.methods.compute import compute
from expgrid.report.methods.design import Design
from expgrid.report.methods.outcomes import outcomes
from expgrid.report.methods.searches import searches
from expgrid.report.methods.software import software
from expgrid.report.searches import searches_among
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.request import make_requests
from expgrid.report.terminal import standard_output

_FORMATS = {"text": document.as_text, "markdown": document.as_markdown, "latex": document.as_latex}


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--format", choices=tuple(_FORMATS), default="text")
    parser.add_argument(
        "--select-on",
        metavar="NAME",
        help="the metric by which values were chosen, as for table (report.select_on)",
    )
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments, is_for_reading=True)
    plan = read_plan(project.grid)
    runs = project.chosen_runs
    units = [unit for unit in plan.units if any(map(project.is_selected, unit.tasks))]
    for line in filter(None, (waiting_line(if_accepted(plan)[1]), absence_line(plan))):
        print(f"warning: {line}", file=sys.stderr)
    if not any(unit.history for unit in units):
        raise UserError("no task of this grid has run, so there is nothing to describe yet")
    measurements = Measurements(plan)
    design = Design(measurements, runs)
    parts = [
        design.shape(),
        design.values(_picking_table(measurements, runs, arguments.select_on)),
        searches(searches_among(plan, project.selected_runs)),
        design.seeds(),
        outcomes(measurements, runs, units),
        compute(plan, units),
        software(plan, units),
    ]
    text = _FORMATS[arguments.format]([part for part in parts if part.blocks])
    standard_output().file.write(text)


def _picking_table(
    measurements: Measurements, runs: Sequence[Run], select_on: str | None
) -> Pivot | None:
    """The one that `expgrid table` prints, so that both name the same variants."""
    if not (select_on or (measurements.grid.file.report.select_on and measurements.numeric)):
        return None
    requests = make_requests(measurements, select_on=select_on)
    request = next((own for own in requests if own.select_on), None)
    return Pivot(measurements, request, runs) if request else None
