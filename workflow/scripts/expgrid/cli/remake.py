"""expgrid remake"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.cli.ownership import Bystander, add_foreign_option
from expgrid.control import lost_outputs
from expgrid.control.console import say
from expgrid.control.preparation import Preparer
from expgrid.errors import UserError, abridge
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "With no TASKS it takes those whose lost files are needed by unfinished tasks."
    add_patterns(parser)
    add_foreign_option(parser)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    tasks = chosen_tasks(project, arguments)
    with launch_lock(project.store):
        plan = project.plan(on_wait=say)
        Preparer(project, plan).replace_lost_records()
        chosen = list(dict.fromkeys(map(plan.unit, tasks)))
        named = (
            [unit for unit in chosen if _may_have_lost_files(unit)] if arguments.patterns else []
        )
        readers = named if arguments.patterns else [u for u in chosen if u.state != "done"]
        damaged = dict.fromkeys(
            [*lost_outputs.damaged_among(lost_outputs.needs_of(readers)), *named]
        )
        # A trainer runs only with its workers.
        members = dict.fromkeys(member for unit in damaged for member in plan.team(unit) or [unit])
        bystander = Bystander(plan.owners, arguments)
        units = [u for u in members if u.state == "done" and bystander.may_touch(u.execution)]
        _refuse_live_readers(plan, units)
        for unit in units:
            unit.execution.reopen(plan.store.new_scratch(unit.task.stage.name))
            print(f"{unit}: to be made again")
        if units:
            refresh_links_and_tables(project, say)
    bystander.report()
    print(f"{count(len(units), 'task')} will run again at the next launch. Later results stand.")


def _may_have_lost_files(unit: Unit) -> bool:
    """Of one that declares no outputs, only the user can tell."""
    if unit.state != "done":
        print(f"{unit}: is {unit.state}, and left alone")
        return False
    if lost_outputs.declared(unit) and not lost_outputs.lost_of(unit):
        print(f"{unit}: has all its outputs, and is left alone")
        return False
    return True


def _refuse_live_readers(plan: Plan, units: list[Unit]) -> None:
    keys = {unit.execution.key for unit in units}
    live = (found for found in plan.inventory.values() if found.is_live)
    if readers := [found.label for found in live if keys.intersection(found.read() or ())]:
        problem = f"{abridge(readers)} may be reading what is left of these files"
        raise UserError(f"remake: {problem}; wait for that, or run `expgrid cancel` on it")
