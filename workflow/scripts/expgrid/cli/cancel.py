"""expgrid cancel"""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, open_project, store_despite_errors
from expgrid.cli.ownership import Bystander, add_foreign_option
from expgrid.control.cancel import cancel
from expgrid.control.packs.tidying import dismiss_idle_packs
from expgrid.plan.inventory import ExecutionState, take_inventory
from expgrid.plan.project import Project
from expgrid.plan.selection import fits, select_tasks, split_patterns
from expgrid.store.folder import Store
from expgrid.store.launch_lock import ask_controller_to_stop
from expgrid.store.owners import Owners


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With no TASKS it stops everything, a live launch included."
    add_patterns(parser)
    parser.add_argument("--stray", action="store_true", help="only work that left the grid")
    parser.add_argument("--now", action="store_true", help="kill commands with no time to save")
    add_foreign_option(parser)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    if arguments.patterns or arguments.stray or arguments.config:
        project = open_project(arguments)
        store, live = project.store, _chosen(project, arguments)
        owners = Owners(store, project.root)
    else:
        store = store_despite_errors(arguments)
        live, owners = _live(store), Owners(store, os.getcwd())
        may_stop = arguments.foreign or owners.is_our_launch(found.execution for found in live)
        if may_stop and ask_controller_to_stop(store, patience=0 if arguments.now else 20):
            print("Told the launch to stop.")
            live = list({found.execution.key: found for found in live + _live(store)}.values())
    bystander = Bystander(owners, arguments)
    live = [found for found in live if bystander.may_touch(found.execution, is_live=True)]
    warnings = cancel([found.execution for found in live], at_once=arguments.now)
    for warning in [*warnings, *dismiss_idle_packs(store)]:
        print(f"warning: {warning}", file=sys.stderr)
    for found in live:
        record = found.execution.record()
        is_done = record is not None and record["state"] == "done"
        print(f"{found.label}: {'had finished' if is_done else 'cancelled'}")
    bystander.report()
    if not (live or bystander.left_alone):
        print(f"No such task is queued or running in {os.path.relpath(store.results)}.")


def _live(store: Store) -> list[ExecutionState]:
    return [
        found for found in take_inventory(store, ask_schedulers=False).values() if found.is_live
    ]


def _chosen(project: Project, arguments: Namespace) -> list[ExecutionState]:
    plan = project.plan(ask_schedulers=False)
    patterns = split_patterns(arguments.patterns)
    strays = plan.strays() if patterns or arguments.stray else []
    strays = [s for s in strays if not patterns or any(fits(s.label, p) for p in patterns)]
    if arguments.stray:
        return strays
    # A pattern may name only work that has left the grid.
    names = [str(task) for task in plan.grid.tasks]
    in_grid = [
        pattern
        for pattern in patterns
        if any(fits(name, pattern) for name in names)
        or not any(fits(s.label, pattern) for s in strays)
    ]
    tasks = select_tasks(plan.grid.tasks, in_grid) if in_grid or not arguments.patterns else []
    units = dict.fromkeys(plan.unit(task) for task in tasks if project.is_selected(task))
    return [unit.stored for unit in units if unit.stored and unit.is_live] + strays
