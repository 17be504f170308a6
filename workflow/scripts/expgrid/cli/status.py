"""expgrid status"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.report.status import status_lines, status_rows


def configure(parser: ArgumentParser) -> None:
    add_patterns(parser)
    parser.add_argument("--json", action="store_true", help="print a list with an entry per task")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    tasks, plan = chosen_tasks(project, arguments), project.plan()
    if arguments.json:
        print("[" + ",\n ".join(map(json.dumps, status_rows(plan, tasks))) + "]")
    else:
        print("\n".join(status_lines(plan, tasks)))
