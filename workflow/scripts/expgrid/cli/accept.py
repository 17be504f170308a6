"""expgrid accept"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from contextlib import nullcontext

from expgrid.backends.registry import THIS_MACHINE, backend_named
from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.control.console import say
from expgrid.control.preparation import Preparer
from expgrid.control.scoring import failures, take_scores
from expgrid.errors import abridge
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.plan.changes import Carried, carry_over, what_changed
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.summary import Summary
from expgrid.plan.unit import Unit
from expgrid.quantities import count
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
        plan = project.plan(on_wait=None if arguments.dry_run else say)
        # Whoever follows the advice on outdated results does not mean a changed parameter too.
        is_about_code = bool(plan.code.outdated) and not arguments.patterns
        passed_over: dict[str, None] = {}

        def is_harmless(unit: Unit, before: Summary) -> bool:
            if is_about_code and before.command_digest != command_digest(unit.task):
                passed_over[str(unit)] = None
                return False
            return not harmless.isdisjoint(unit.tasks)

        kept = _keep(project, plan, harmless, is_harmless, is_real=not arguments.dry_run)
        # With its trials back a search can choose again, and what it chooses can be kept in turn.
        while kept and not arguments.dry_run and _choose_again(project, plan):
            harmless, plan = set(chosen_tasks(project, arguments)), project.plan(on_wait=say)
            kept += _keep(project, plan, harmless, is_harmless, is_real=True)
        if kept and not arguments.dry_run:
            plan = refresh_links_and_tables(project, say)
    begun = sum(unit.state != "done" for unit in kept)
    amount = count(len(kept) - begun, "result")
    amount += f", and the folders of {count(begun, 'unfinished task')}" if begun else ""
    print(f"{'Would keep' if arguments.dry_run else 'Kept'} {amount}.")
    versions = {unit.task.version for unit in kept}
    live = (u for u in plan.units if u.is_live and u.task.version not in versions)
    if left := sum(unit.task in harmless for unit in live):
        print(f"{count(left, 'live task')} left alone; cancel them to keep their older results.")
    if passed_over:
        names = abridge(passed_over)
        print(printable(f"The command of {names} has changed too. To accept that, name the tasks."))
    if causes := [] if arguments.dry_run else [*filter(plan.code.changes, plan.code.outdated)]:
        names = abridge(map(str, causes))
        print(printable(f"Still outdated: {names}, and whatever has read them."))


def _keep(
    project: Project,
    plan: Plan,
    harmless: set[Task],
    is_harmless: Callable[[Unit, Summary], bool],
    *,
    is_real: bool,
) -> list[Unit]:
    carried = carry_over(plan, is_harmless)
    vars(plan).pop("code", None)  # it has not seen what was carried
    chosen = {member for t in harmless for member in map(plan.unit, t.team or [t])}
    edited = [unit for unit in plan.units if unit in chosen and plan.code.changes(unit)]
    kept = _show(project, plan, carried, edited)
    if kept and is_real:
        project.grid.pin()
        for unit, before in carried:
            task = unit.task
            project.store.accept(before.execution, task.version, task.definition, task.inputs)
        plan.code.accept(edited)
    return kept


def _choose_again(project: Project, plan: Plan) -> bool:
    if not project.grid.file.tunes:
        return False
    if not take_scores(plan := Plan(project.grid, plan.inventory), failures(plan)):
        return False
    project.grid.pin()
    project.forget_tasks()
    return True


def _show(project: Project, plan: Plan, carried: list[Carried], edited: list[Unit]) -> list[Unit]:
    """Returns the units that are kept."""
    diffs, preparer = Diffs(plan), Preparer(project, plan)
    diffs.add_inputs(carried)
    diffs.add_code(edited)
    diffs.add_commands(carried, lambda task: preparer.script(task, backend_named(THIS_MACHINE)))
    changes = {
        unit: f"{abridge(dict.fromkeys(change.path for change in plan.code.changes(unit)))} changed"
        for unit in edited
    } | {unit: what_changed(plan, unit, before) for unit, before in carried}
    kept = sorted(changes, key=lambda unit: unit.position)
    for line in (*diffs.lines(), *(printable(f"{unit}: {changes[unit]}") for unit in kept)):
        print(line)
    return kept
