"""expgrid gc"""

from __future__ import annotations

import os
import shutil
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, suppress

from expgrid.cli.common import add_project_options, open_project
from expgrid.errors import UserError
from expgrid.grid.load import Grid, Source
from expgrid.plan.changes import if_accepted
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.plan.unused_code import unused_code
from expgrid.quantities import count
from expgrid.report.links_and_tables import refresh_links
from expgrid.store import files, markers
from expgrid.store.code_archive import CodeArchive
from expgrid.store.execution import Execution
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Results of other grid files that were launched into the same folder are kept."
    parser.add_argument("--yes", action="store_true", help="delete them")
    parser.add_argument(
        "--with-unaccepted",
        action="store_true",
        help="also those from before an edit of inputs, which `expgrid accept` could keep",
    )
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    if project.options.select:
        raise UserError("--config select: gc always looks at the whole grid; leave it out")
    project.validate()
    with launch_lock(project.store) if arguments.yes else nullcontext():
        plan = project.plan()
        plans, total = _plans_sharing(plan), 0
        garbage, waiting = _garbage(plans, keeps_unaccepted=not arguments.with_unaccepted)
        code = unused_code(plans, garbage)
        for found in garbage:
            total += (size := _disk_use(found.execution.path))
            state = "retired" if found.is_retired else found.state
            print(f"{os.path.relpath(found.execution.path)}  {found.label}  {state}  {_mb(size)}")
        scratches = [own for own in plan.store.scratches() if own.runner_presence() == "gone"]
        for scratch in scratches:
            total += (size := _disk_use(scratch.path))
            print(f"{os.path.relpath(scratch.path)}  scratch  {_mb(size)}")
        total += sum(map(files.size, code))
        if arguments.yes:
            _delete(plan, [*(found.execution for found in garbage), *scratches])
            for path in code:
                CodeArchive(plan.store.results).remove(path)
            refresh_links(plan)
    if waiting:
        fate = (
            "They are included"
            if arguments.with_unaccepted
            else "They stay, unless you add --with-unaccepted"
        )
        problem = f"{count(waiting, 'execution')} from before an edit of inputs"
        print(f"warning: {problem} could be kept with `expgrid accept`. {fate}.")
    amount = count(len(garbage), "unused execution")
    amount += f" and {count(len(scratches), 'scratch folder')}" if scratches else ""
    amount += f", {_mb(total)}"
    amount += f", with {count(len(code), 'file')} of old code and snapshots" if code else ""
    hint = " To delete them: expgrid gc --yes" if garbage or scratches or code else ""
    print(f"Deleted {amount}." if arguments.yes else f"{amount}.{hint}")


def _plans_sharing(plan: Plan) -> list[Plan]:
    """It, and those of the other grid files that use its results folder."""
    plans, source = [plan], plan.grid.source
    for name in plan.store.grids():
        other = Source(source.project, source.project / name)
        if other != source and other.path.exists():
            try:
                grid = Grid(other)
                if grid.results.resolve() == plan.grid.results.resolve():
                    plans.append(Plan(grid, plan.inventory))
            except UserError as error:
                remedy = "mend or remove that grid, which shares these results"
                raise UserError(f"{error}\nNothing was deleted: {remedy}.") from None
    return plans


def _garbage(plans: list[Plan], *, keeps_unaccepted: bool) -> tuple[list[ExecutionState], int]:
    """Also returns how many unused executions wait to be accepted."""
    plan, used = plans[0], {unit.execution.key for own in plans for unit in own.units}
    needed = [key for key, found in plan.inventory.items() if found.is_live]
    while needed:
        used.add(key := needed.pop())
        needed += (plan.inventory[key].read() or []) if key in plan.inventory else []
    waiting = {item.before.execution.key for own in plans for item in if_accepted(own)[1]} - used
    used |= waiting if keeps_unaccepted else set()
    return [found for key, found in plan.inventory.items() if key not in used], len(waiting)


def _delete(plan: Plan, garbage: list[Execution]) -> None:
    # Out of the store first: a half-deleted execution must not pass for a whole one.
    trash = f"{plan.store.results}/store/.trash"
    os.makedirs(trash, exist_ok=True)
    for execution in garbage:
        os.rename(execution.path, f"{trash}/{execution.id}-{os.urandom(2).hex()}")
    deleted = {execution.id for execution in garbage}
    for stage in plan.store.stages():
        for acceptance in plan.store.acceptances(stage):
            if acceptance.execution in deleted:
                markers.remove(acceptance.path)
    for folder, subfolders, _ in os.walk(trash):
        for path in (os.path.join(folder, name) for name in subfolders):
            if not os.path.islink(path):
                os.chmod(path, 0o700)  # a command may have left it read-only
    shutil.rmtree(trash)


def _disk_use(path: str) -> int:
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            with suppress(OSError):
                total += os.lstat(os.path.join(folder, name)).st_size
    return total


def _mb(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
