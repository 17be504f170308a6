"""expgrid accept"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.errors import abridge
from expgrid.plan.changes import Carried, carry_over, what_changed
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.code_lines import code_lines
from expgrid.report.diffs import Diffs
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.report.text import printable
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Tasks downstream of TASKS are kept too, unless they were edited themselves."
    add_patterns(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list what would be kept")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    harmless = set(chosen_tasks(project, arguments))
    with nullcontext() if arguments.dry_run else launch_lock(project.store):
        plan = project.plan()
        carried = carry_over(plan, lambda unit, _: not harmless.isdisjoint(unit.tasks))
        chosen = {member for t in harmless for member in map(plan.unit, t.team or [t])}
        edited = [unit for unit in plan.units if unit in chosen and plan.code.changes(unit)]
        kept = _show(plan, carried, edited)
        if kept and not arguments.dry_run:
            project.grid.pin()
            for unit, before in carried:
                task = unit.task
                project.store.accept(before.execution, task.version, task.definition, task.inputs)
            plan.code.accept(edited)
            plan = refresh_links_and_tables(project)
    begun = sum(unit.state != "done" for unit in kept)
    amount = count(len(kept) - begun, "result")
    amount += f", and the folders of {count(begun, 'unfinished task')}" if begun else ""
    print(f"{'Would keep' if arguments.dry_run else 'Kept'} {amount}.")
    versions = {unit.task.version for unit in kept}
    live = (u for u in plan.units if u.is_live and u.task.version not in versions)
    if left := sum(unit.task in harmless for unit in live):
        print(f"{count(left, 'live task')} left alone; cancel them to keep their older results.")
    for line in () if arguments.dry_run else code_lines(plan, plan.units):
        print(line)


def _show(plan: Plan, carried: list[Carried], edited: list[Unit]) -> list[Unit]:
    """Returns the units that are kept."""
    diffs = Diffs(plan)
    diffs.add_inputs(carried)
    diffs.add_code(edited)
    changes = {
        unit: f"{abridge(dict.fromkeys(change.path for change in plan.code.changes(unit)))} changed"
        for unit in edited
    } | {unit: what_changed(plan, unit, before) for unit, before in carried}
    kept = sorted(changes, key=lambda unit: unit.position)
    for line in (*diffs.lines(), *(printable(f"{unit}: {changes[unit]}") for unit in kept)):
        print(line)
    return kept
