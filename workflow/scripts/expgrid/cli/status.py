"""expgrid status"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.gc_pause import gc_paused
from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.report.status import status_rows


def configure(parser: ArgumentParser) -> None:
    add_patterns(parser)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a list with an entry per task")
    form.add_argument("-w", "--watch", action="store_true", help="keep it live, until Ctrl-C")
    form.add_argument(
        "--usage", action="store_true", help="set what was asked beside what was used, and advise"
    )
    parser.add_argument(
        "-a", "--all", action="store_true", help="shorten no list (the default in a pipe)"
    )
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    def look() -> tuple[Plan, list[Task], Callable[[Task], Resources]]:
        project = open_project(arguments)
        tasks = chosen_tasks(project, arguments)
        return project.plan(), tasks, project.resources

    if arguments.usage:
        _print_usage(arguments)
        return
    if arguments.json:
        print("[" + ",\n ".join(map(json.dumps, status_rows(*look()[:2]))) + "]")
        return
    # Scripts that poll with --json are spared the import of Rich.
    from expgrid.report.overview.screen import ROOMS, Room, Screen
    from expgrid.report.overview.watch import watch
    from expgrid.report.terminal import print_lines, standard_output

    console = standard_output()
    room = ROOMS[0] if console.is_terminal and not arguments.all else Room()
    if arguments.watch:
        watch(console, look, room)
    else:
        with gc_paused():
            print_lines(console, Screen(*look()).lines(console.width, room))


@gc_paused()
def _print_usage(arguments: Namespace) -> None:
    from expgrid.report.sizing.evidence import groups_of
    from expgrid.report.sizing.screen import usage_lines
    from expgrid.report.terminal import print_lines, standard_output

    project, console = open_project(arguments), standard_output()
    tasks = chosen_tasks(project, arguments)
    groups = groups_of(project.plan(), tasks, project.resources)
    most_names = 3 if console.is_terminal and not arguments.all else None
    print_lines(console, usage_lines(groups, project.site, most_names))
