"""expgrid run"""

from __future__ import annotations

import os
import shlex
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from expgrid.cli.common import add_project_options, chosen_tasks, open_project
from expgrid.control import lost_outputs
from expgrid.control.console import say
from expgrid.control.scratch import prepare_scratch
from expgrid.errors import UserError, abridge
from expgrid.grid.changed_task import ChangedTask
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.report.text import printable
from expgrid.runner.command import NotStarted
from expgrid.runner.foreground import Foreground
from expgrid.store import outputs
from expgrid.yamlfile.pasted import pasted_characters


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s TASK [--set KEY=VALUE ...] [options]"
    parser.epilog = "Its {dir} is a scratch folder, which never counts as a result."
    parser.add_argument("patterns", nargs="*", metavar="TASK", help="such as train/mlp.es.0")
    parser.add_argument(
        "--set",
        action="extend",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="another value for a parameter, such as epochs=1 or 'layers=[8, 8]'",
    )
    add_project_options(parser)


def run(arguments: Namespace) -> int:
    if not arguments.patterns and arguments.set and "=" not in arguments.set[-1]:
        arguments.patterns = [arguments.set.pop()]  # it came after --set
    if len(arguments.patterns) != 1:
        raise UserError("name one task, as in: expgrid run train/mlp.es.0 --set epochs=1")
    project = open_project(arguments)
    task = ChangedTask(_the_one_task(project, arguments), arguments.set)
    if task.is_undecided:
        raise UserError(f"{task} has no values until its search has chosen; name a trial instead")
    plan = project.plan(ask_schedulers=False)
    _require_needs(plan, task, arguments)
    if refusal := lost_outputs.refusal(project, plan.unit(task).needs):
        raise UserError(refusal)
    scratch = prepare_scratch(project, plan, task)
    folder = printable(os.path.relpath(scratch.out))
    say(f"Running {task} in {folder}, which never counts as a result.")
    for warning in (*project.warnings, *pasted_characters(project.grid.document)):
        say(f"warning: {warning}")
    for note in _differences(project, task):
        say(note)
    try:
        status = Foreground(scratch, lambda line: say(printable(line))).run()
    except NotStarted as refusal:
        raise UserError(f"{task} was not started: {refusal}") from None
    say(f"{task} ended with exit status {status}. Its files are in {folder}")
    if status == 0 and (missing := outputs.unmatched(scratch, scratch.task()["outputs"])):
        say(f"warning: it did not write its outputs: {printable(abridge(missing))}")
    return status


def _the_one_task(project: Project, arguments: Namespace) -> Task:
    tasks, (typed,) = chosen_tasks(project, arguments), arguments.patterns
    if not tasks:
        raise UserError(f'"{typed}" matches no task that --config select chooses; leave that out')
    if len(tasks) > 1:
        found = abridge(map(str, tasks))
        raise UserError(f'"{typed}" matches {len(tasks)} tasks ({found}); name one, as STAGE/NAME')
    if trainer := tasks[0].stage.settings.during:
        problem = f"is a worker, which runs only beside its {trainer} task"
        raise UserError(f"{tasks[0]} {problem}; launch both with snakemake")
    return tasks[0]


def _require_needs(plan: Plan, task: Task, arguments: Namespace) -> None:
    needs = [need for group in task.needs.values() for need in group]
    if not (missing := [need for need in needs if plan.unit(need).state != "done"]):
        return
    stages = dict.fromkeys(need.stage.name for need in missing)
    config = [entry for entry in arguments.config if not entry.startswith("select=")]
    # A selection would skip a need that sums up other runs too.
    if len(task.runs) == 1 and not any(map(_gathers, missing)):
        config.append(f"select={task.runs[0].name}")
    words = ["snakemake", *stages]
    words += ["--configfile", arguments.configfile] if arguments.configfile else []
    words += ["--config", *config] if config else []
    verb = "is" if len(missing) == 1 else "are"
    problem = f"{task} needs {abridge(map(str, missing))}, which {verb} not done"
    raise UserError(f"{problem}; first launch: {shlex.join(words)}")


def _gathers(task: Task) -> bool:
    return any(len(group) > 1 or _gathers(group[0]) for group in task.needs.values() if group)


def _differences(project: Project, task: Task) -> Iterator[str]:
    if (nodes := project.resources(task).nodes) > 1:
        yield f"It runs as one node here, and not as {nodes}."
    if task.team:
        yield "It runs alone here, without its workers."
