"""expgrid gc"""

from __future__ import annotations

import os
import shlex
from argparse import ArgumentParser, Namespace
from contextlib import nullcontext, suppress
from functools import partial

from expgrid.cli.common import add_project_options, open_project
from expgrid.cli.ownership import Bystander, add_foreign_option
from expgrid.control import code_policy
from expgrid.control.console import say
from expgrid.errors import UserError, abridge
from expgrid.grid.tasks import Task
from expgrid.plan.changes import if_accepted
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.searched import kept_for_searches, of_open_searches
from expgrid.plan.selection import select_tasks
from expgrid.plan.sharing import plans_sharing, with_upstream
from expgrid.plan.unused_code import unused_code
from expgrid.quantities import count
from expgrid.report.metrics import source_paths
from expgrid.report.text import printable
from expgrid.store import deletion, files
from expgrid.store.code_archive import CodeArchive
from expgrid.store.launch_lock import launch_lock
from expgrid.store.links import Links


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Results of other grid files that were launched into the same folder are kept."
    parser.add_argument("--yes", action="store_true", help="delete them")
    parser.add_argument(
        "--outputs",
        action="extend",
        nargs="+",
        metavar="STAGE",
        help="instead, the files of these stages or TASKS that no unfinished task needs; "
        "records, logs and metrics stay",
    )
    parser.add_argument(
        "--with-unaccepted",
        action="store_true",
        help="also those from before an edit of inputs, which `expgrid accept` could keep",
    )
    add_foreign_option(parser)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    if project.options.select:
        raise UserError("--config select: gc always looks at the whole grid; leave it out")
    project.validate()
    private = project.store.private
    if arguments.yes and files.exists(private) and not os.access(private, os.W_OK):
        print(f"You may not write in {os.path.relpath(project.store.results)}, so nothing goes.")
        arguments.yes = False
    with launch_lock(project.store) if arguments.yes else nullcontext():
        own = project.plan(on_wait=say if arguments.yes else None)
        plans = plans_sharing(own, lambda text: print(f"warning: {printable(text)}"))
        bystander = Bystander(plans[0].owners, arguments)
        if arguments.outputs:
            summary = _prune(project, plans, bystander, arguments)
        else:
            summary = _collect(plans, bystander, arguments)
    bystander.report()
    print(summary)


def _collect(plans: list[Plan], bystander: Bystander, arguments: Namespace) -> str:
    store, total = plans[0].store, 0
    garbage, waiting = _garbage(plans, bystander, keeps_unaccepted=not arguments.with_unaccepted)
    code = unused_code(plans, garbage)
    for found in garbage:
        total += (size := deletion.disk_use(found.execution.path))
        state = "retired" if found.is_retired else found.state
        print(f"{os.path.relpath(found.execution.path)}  {found.label}  {state}  {_mb(size)}")
    idle = (own for own in store.scratches() if own.runner_presence() == "gone")
    for scratch in (scratches := list(filter(bystander.may_touch, idle))):
        total += (size := deletion.disk_use(scratch.path))
        print(f"{os.path.relpath(scratch.path)}  scratch  {_mb(size)}")
    total += deletion.size_of(code)
    if arguments.yes:
        deletion.delete(store, [*(found.execution for found in garbage), *scratches])
        for path in code:
            with suppress(PermissionError):  # it is another user's
                CodeArchive(store.results).remove(path)
        Links(store).drop_dangling()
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
    return f"Deleted {amount}." if arguments.yes else f"{amount}.{hint}"


def _garbage(
    plans: list[Plan], bystander: Bystander, *, keeps_unaccepted: bool
) -> tuple[list[ExecutionState], int]:
    """Also returns how many unused executions wait to be accepted."""
    plan, used = plans[0], {unit.execution.key for own in plans for unit in own.units}
    stays = [
        key
        for key, found in plan.inventory.items()
        if found.is_live or (key not in used and not bystander.may_touch(found.execution))
    ]
    used |= with_upstream(plan, [*stays, *(key for own in plans for key in kept_for_searches(own))])
    waiting = {item.before.execution.key for own in plans for item in if_accepted(own)[1]} - used
    used |= waiting if keeps_unaccepted else set()
    return [found for key, found in plan.inventory.items() if key not in used], len(waiting)


def _prune(project: Project, plans: list[Plan], bystander: Bystander, arguments: Namespace) -> str:
    plan, needed = plans[0], _still_needed(project, plans, bystander)
    chosen = map(plan.unit, select_tasks(plan.grid.tasks, arguments.outputs))
    done = {unit.execution.key: unit for unit in chosen if unit.state == "done"}
    sources: dict[str, list[str]] = {key: [] for key in done}
    for unit in (unit for own in plans for unit in own.units if unit.execution.key in done):
        sources[unit.execution.key] += source_paths(unit)
    pruned = total = 0
    for key, unit in done.items():
        if key in needed or not bystander.may_touch(unit.execution):
            continue
        if paths := deletion.prunable(unit.execution, sources[key]):
            pruned, total = pruned + 1, total + (size := deletion.size_of(paths))
            amount = f"{count(len(paths), 'file')}  {_mb(size)}"
            print(f"{os.path.relpath(unit.execution.out)}  {unit}  {amount}")
            if arguments.yes:
                deletion.prune(unit.execution, paths)
    if kept := [str(unit) for key, unit in done.items() if key in needed]:
        print(f"Kept for tasks that are live or still to run: {abridge(kept)}.")
    amount = f"the outputs of {count(pruned, 'task')}, {_mb(total)}"
    hint = f" To delete them: expgrid gc --yes --outputs {shlex.join(arguments.outputs)}"
    return f"Deleted {amount}." if arguments.yes else f"Found {amount}.{hint if pruned else ''}"


def _still_needed(project: Project, plans: list[Plan], bystander: Bystander) -> set[str]:
    """All the way up, since one result may link to the files of another."""
    plan = plans[0]
    readers: list[str] = []
    for own in plans:
        outdated = code_policy.to_rerun(project, own)
        # As a launch would plan it, with what follows from the tasks that it runs again.
        ahead = Plan(own.grid, own.inventory, partial(_is_among, outdated)) if outdated else own
        readers += (key for unit in ahead.units if unit.state != "done" for key in unit.read())
        readers += of_open_searches(own)
    for key, found in plan.inventory.items():
        if found.is_live or (found.state != "done" and not bystander.is_ours(found.execution)):
            readers.append(key)
    for scratch in plan.store.scratches():
        readers += scratch.task()["read"] if scratch.runner_presence() != "gone" else ()
    return with_upstream(plan, readers)


def _is_among(versions: set[str], task: Task) -> bool:
    return task.version in versions


def _mb(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
