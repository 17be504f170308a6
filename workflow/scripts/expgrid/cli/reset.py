"""expgrid reset"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.cli.ownership import Bystander, add_foreign_option
from expgrid.control.console import say
from expgrid.errors import UserError
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Nothing is deleted: the old folders stay until `expgrid gc --yes`."
    add_patterns(parser)
    parser.add_argument(
        "--outdated", action="store_true", help="only those whose code has changed since they ran"
    )
    add_foreign_option(parser)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    if not (arguments.patterns or arguments.outdated):
        raise UserError("reset: name the TASKS, or give --outdated")
    project = open_project(arguments)
    tasks = chosen_tasks(project, arguments)
    with launch_lock(project.store):
        before = project.plan(on_wait=say)
        units = dict.fromkeys(
            before.unit(member) for task in tasks for member in task.team or [task]
        )
        if arguments.outdated:
            units = dict.fromkeys(unit for unit in units if unit in before.code.outdated)
        bystander = Bystander(before.owners, arguments)
        units = dict.fromkeys(unit for unit in units if _may_reset(before, unit, bystander))
        if bystander.left_alone and not units:
            bystander.report()
            return
        for unit in units:
            finished = [found for found in before.executions_of(unit.task) if not found.is_live]
            for found in finished:
                project.store.retire(found.execution, unit.task.version)
            if unit.is_live:
                print(f"{unit}: is {unit.state}, and left alone; cancel it first")
            elif finished:
                print(f"{', '.join(map(str, unit.tasks))}: reset")
        versions = {unit.task.version for unit in units}
        for found in before.inventory.values() if not arguments.outdated else ():
            is_named = found.is_retired and found.summary and found.summary.version in versions
            if is_named and found.execution.is_outdated() and bystander.is_ours(found.execution):
                found.execution.retire()  # so that `rerun` does not bring it back
        after = refresh_links_and_tables(project, say)
    undone = [j for j in before.units if j.state == "done" and after.unit(j.task).state != "done"]
    downstream = sum(unit not in units for unit in undone)
    bystander.report()
    print(f"{count(len(undone), 'finished task')} will run again, {downstream} of them downstream.")


def _may_reset(plan: Plan, unit: Unit, bystander: Bystander) -> bool:
    return all(bystander.may_touch(found.execution) for found in plan.executions_of(unit.task))
