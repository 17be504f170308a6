"""expgrid dag"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.errors import UserError, suggest
from expgrid.grid.load import Grid
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.selection import split_patterns
from expgrid.plan.unit import Unit
from expgrid.report.dag.choices import with_choices
from expgrid.report.dag.drawing import as_dot, as_mermaid, as_picture
from expgrid.report.dag.fold import fitting_coordinates, fold

_FORMATS = {
    ".svg": "svg",
    ".png": "png",
    ".pdf": "pdf",
    ".dot": "dot",
    ".gv": "dot",
    ".mmd": "mermaid",
    ".mermaid": "mermaid",
}


def configure(parser: ArgumentParser) -> None:
    add_patterns(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="FILE",
        help="ending in .svg, .png, .pdf, .dot or .mmd (DOT on standard output)",
    )
    parser.add_argument(
        "--format", choices=list(dict.fromkeys(_FORMATS.values())), help="whatever FILE ends in"
    )
    detail = parser.add_mutually_exclusive_group()
    detail.add_argument(
        "--by",
        metavar="NAMES",
        help="a node for each value of these, such as variant,lang (as many as fit a screen)",
    )
    detail.add_argument("--unfold", action="store_true", help="a node for each task")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    output: Path | None = arguments.output
    kind = arguments.format or (_FORMATS.get(output.suffix.lower()) if output else "dot")
    if kind is None:
        raise UserError(f"{output}: unknown format; end it in {', '.join(_FORMATS)}")
    if kind in ("png", "pdf") and output is None and sys.stdout.isatty():
        raise UserError(f"a terminal cannot show {kind.upper()}; add -o dag.{kind}")
    project = open_project(arguments)
    tasks = chosen_tasks(project, arguments)
    if not (units := _with_needs(plan := project.plan(), tasks)):
        raise UserError("no task matches both TASKS and --config select; leave one out")
    if arguments.by is not None:
        by: Sequence[str] | None = _coordinates(project.grid, arguments.by)
    else:
        by = None if arguments.unfold else fitting_coordinates(project.grid, units)
    nodes = with_choices(plan, fold(units, by, project.resources))
    as_text = {"dot": as_dot, "mermaid": as_mermaid}.get(kind)
    content = as_text(nodes).encode() if as_text else as_picture(nodes, kind)
    if output:
        output.write_bytes(content)
    else:
        sys.stdout.buffer.write(content)


def _with_needs(plan: Plan, tasks: Sequence[Task]) -> list[Unit]:
    wanted = {plan.unit(task) for task in tasks}
    for unit in reversed(plan.units):
        wanted.update((*unit.needs, *unit.trainers) if unit in wanted else ())
    return [unit for unit in plan.units if unit in wanted]


def _coordinates(grid: Grid, typed: str) -> list[str]:
    known = ["stage", "experiment", "variant", *grid.file.axes, "replica"]
    for name in (names := split_patterns([typed])):
        if name not in known:
            raise UserError(f'--by: "{name}" is not a coordinate; {suggest(name, known)}')
    return names
