"""expgrid gc"""

from __future__ import annotations

import os
import shutil
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, suppress

from expgrid.cli.common import add_project_options, open_project
from expgrid.errors import UserError
from expgrid.grid.load import Grid, Source
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.units import Plan
from expgrid.quantities import count
from expgrid.report.links_and_tables import refresh_links
from expgrid.store import files
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Results of other grid files that were launched into the same folder are kept."
    parser.add_argument("--yes", action="store_true", help="delete them")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    if project.options.select:
        raise UserError("--config select: gc always looks at the whole grid; leave it out")
    project.validate()
    with launch_lock(project.store) if arguments.yes else nullcontext():
        plan = project.plan()
        garbage, total = _garbage(plan), 0
        for found in garbage:
            total += (size := _disk_use(found.execution.path))
            state = "retired" if found.is_retired else found.state
            print(f"{os.path.relpath(found.execution.path)}  {found.label}  {state}  {_mb(size)}")
        if arguments.yes:
            _delete(plan, garbage)
            refresh_links(plan)
    amount = f"{count(len(garbage), 'unused execution')}, {_mb(total)}"
    hint = " To delete them: expgrid gc --yes" if garbage else ""
    print(f"Deleted {amount}." if arguments.yes else f"{amount}.{hint}")


def _garbage(plan: Plan) -> list[ExecutionState]:
    used = {unit.execution.key for unit in plan.units}
    source = plan.grid.source
    for name in plan.store.grids():
        other = Source(source.project, source.project / name)
        if other != source and other.path.exists():
            try:
                grid = Grid(other)
                if grid.results.resolve() == plan.grid.results.resolve():
                    used.update(unit.execution.key for unit in Plan(grid, plan.inventory).units)
            except UserError as error:
                remedy = "mend or remove that grid, which shares these results"
                raise UserError(f"{error}\nNothing was deleted: {remedy}.") from None
    needed = [key for key, found in plan.inventory.items() if found.is_live]
    while needed:
        used.add(key := needed.pop())
        needed += (plan.inventory[key].read() or []) if key in plan.inventory else []
    return [found for key, found in plan.inventory.items() if key not in used]


def _delete(plan: Plan, garbage: list[ExecutionState]) -> None:
    # Out of the store first: a half-deleted execution must not pass for a whole one.
    trash = f"{plan.store.results}/store/.trash"
    os.makedirs(trash, exist_ok=True)
    for found in garbage:
        os.rename(found.execution.path, f"{trash}/{found.execution.id}-{os.urandom(2).hex()}")
    deleted = {found.execution.id for found in garbage}
    for stage in plan.store.stages():
        for acceptance in plan.store.acceptances(stage):
            if acceptance.execution in deleted:
                files.remove(acceptance.path)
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
