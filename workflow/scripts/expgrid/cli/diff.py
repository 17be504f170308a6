"""expgrid diff"""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.plan.changes import if_accepted
from expgrid.report.diffs import Diffs


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It covers TASKS and the tasks that they have read."
    add_patterns(parser)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    tasks = chosen_tasks(project, arguments)
    plan, waiting = if_accepted(project.plan(ask_schedulers=False))
    units = set(map(plan.unit, tasks))
    for unit in reversed(plan.units):
        if unit in units:
            units.update(unit.needs, plan.team(unit))
    diffs = Diffs(plan)
    diffs.add_code(unit for unit in plan.units if unit in units)
    diffs.add_inputs(item for item in waiting if item.unit in units)
    lines = list(diffs.lines())
    print(
        *lines or ["No file that is on record has changed."],
        sep="\n",
        file=None if lines else sys.stderr,
    )
