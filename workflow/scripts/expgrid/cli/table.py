"""expgrid table"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, BooleanOptionalAction, Namespace

from expgrid.cli.common import add_project_options, open_project
from expgrid.errors import UserError, describe
from expgrid.plan.changes import if_accepted
from expgrid.report.code_lines import UNACCEPTED, absence_line, waiting_line
from expgrid.report.freshness import is_shown
from expgrid.report.links_and_tables import write_tables
from expgrid.report.measurements import Measurements
from expgrid.report.tables.code_notes import MARKS, code_notes
from expgrid.report.tables.csv_format import as_csv
from expgrid.report.tables.joining import lay_out
from expgrid.report.tables.latex import as_latex
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.plain_formats import as_markdown, as_text
from expgrid.report.tables.request import make_requests
from expgrid.report.tables.search_notes import search_notes
from expgrid.report.terminal import print_lines, standard_output
from expgrid.report.text import printable


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=("text", "markdown", "latex", "csv"), default="text")
    add(
        "--metric",
        action="append",
        default=[],
        metavar="NAME",
        help="a metric to show, or min:NAME or max:NAME; repeat it for more (report.metric)",
    )
    direction = parser.add_mutually_exclusive_group()
    for word in ("lower", "higher"):
        direction.add_argument(
            f"--{word}-is-better",
            dest="lower_is_better",
            action="store_const",
            const=word == "lower",
            help="for the metrics that have no min: or max: here",
        )
    selection = parser.add_mutually_exclusive_group()
    selection.add_argument(
        "--select-on",
        metavar="NAME",
        help="pick each experiment's variant by this metric, or by min:NAME or max:NAME",
    )
    selection.add_argument("--all-variants", action="store_true", help="show them all; pick none")
    add("--baseline", metavar="NAME", help="add each model's difference from this one, with tests")
    add("--confidence", type=float, default=95, metavar="PERCENT", help="of the intervals (95)")
    add("--across", metavar="AXIS", help="the axis to spread out and average (the grid's last)")
    add("--transpose", action=BooleanOptionalAction, help="models as columns (if that fits better)")
    add("--digits", type=int, metavar="N", help="decimals (enough for four significant digits)")
    add(
        "--with-unaccepted",
        action="store_true",
        help="also show results from before an edit of inputs, as `expgrid accept` would keep them",
    )
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    if not 50 <= arguments.confidence <= 99.9:
        raise UserError("--confidence: give a percentage from 50 to 99.9, such as 95")
    if arguments.digits is not None and not 0 <= arguments.digits <= 9:
        raise UserError("--digits: give a number from 0 to 9; --format csv does not round")
    project = open_project(arguments, is_for_reading=True)
    plan = project.plan()
    accepted, waiting = if_accepted(plan)
    measurements = Measurements(plan, remark := waiting_line(waiting))
    try:
        if not (plan.absent or is_shown(plan)):  # the tables of one who has the files know more
            write_tables(measurements)
    except OSError as error:  # a colleague's folder, say: the table can still be printed
        print(f"warning: {describe(error)}", file=sys.stderr)
    if remark and arguments.with_unaccepted:
        measurements = Measurements(accepted, UNACCEPTED)
    try:
        requests = make_requests(
            measurements,
            metrics=arguments.metric,
            lower_is_better=arguments.lower_is_better,
            across=arguments.across,
            select_on=arguments.select_on,
            all_variants=arguments.all_variants,
            baseline=arguments.baseline,
            confidence=arguments.confidence / 100,
        )
    except UserError as error:
        lines = (str(error), measurements.remark, absence_line(plan))
        raise UserError("\n".join(filter(None, lines))) from None
    runs = project.chosen_runs
    _print([Pivot(measurements, request, runs) for request in requests], arguments)


def _print(pivots: list[Pivot], arguments: Namespace) -> None:
    console = standard_output()
    if arguments.format == "csv":
        print(as_csv(pivots, transpose=bool(arguments.transpose)), end="")
        for note in dict.fromkeys(note for pivot in pivots for note in code_notes(pivot)):
            print(
                f"warning: {printable(note.lstrip(''.join(MARKS)).strip())}",
                file=sys.stderr,
            )
        for note in dict.fromkeys(note for pivot in pivots for note in search_notes(pivot)):
            print(f"note: {printable(note)}", file=sys.stderr)
        return
    table = lay_out(pivots, digits=arguments.digits, transpose=arguments.transpose)
    if arguments.format == "text":
        print_lines(console, as_text(table))
    else:
        print(as_latex(table) if arguments.format == "latex" else as_markdown(table), end="")
