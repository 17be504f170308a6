"""expgrid check"""

from __future__ import annotations

import os
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from expgrid.cli.common import add_project_options, open_project
from expgrid.control import messages, preflight
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.errors import abridge
from expgrid.grid import hydra_folder
from expgrid.grid.advice import advice
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tasks import Task
from expgrid.hook.layout import Layout
from expgrid.importers import hydra_calls
from expgrid.report.text import printable
from expgrid.runner.code.scripts import Scripts

_ONLY_MARKS = "only mark its results outdated; list it under inputs, or set on_code_change"
_MAY_NAME_A_PROGRAM = re.compile(r"[A-Za-z_]\w*\.[A-Za-z]|[\s/]")


def configure(parser: ArgumentParser) -> None:
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    agenda = Agenda(project, Invocation(is_dry_run=True))
    to_run = [unit for unit in agenda.wanted if unit.state != "done"]
    for line in messages.opening(agenda, to_run, None):
        print(line)
    for warning in dict.fromkeys((*project.warnings, *_advice(agenda))):
        print(f"warning: {warning}")


def _advice(agenda: Agenda) -> Iterator[str]:
    grid, root = agenda.project.grid, str(agenda.project.root)
    yield from advice(grid)
    for refusal in preflight.refusals(agenda, [u for u in agenda.wanted if u.state != "done"]):
        yield f"a launch would be refused: {refusal}"
    layout = Layout(root, root, str(grid.results))
    for task in {task.stage: task for task in grid.tasks}.values():
        script = agenda.preparer.script(task, agenda.backend)
        scripts = Scripts.of(script, layout)
        is_hydra = any(hydra_folder.is_hydra_program(Path(root, name)) for name in scripts.found)
        of_the_stage = [*hydra_folder.warning(grid, task.stage, scripts.texts)] if is_hydra else []
        yield from of_the_stage or _on_hydra_calls(agenda, task.stage, layout)
        if task.stage.settings.on_code_change or "on_code_change" in grid.file.model_fields_set:
            continue
        for path in scripts.named:
            if not any(_covers(pattern, path) for pattern in task.inputs):
                where = grid.document.where(task.stage.location())
                yield f"{where}: editing {printable(path)} will not rerun this stage, {_ONLY_MARKS}"


def _on_hydra_calls(agenda: Agenda, stage: CompiledStage, layout: Layout) -> Iterator[str]:
    """A stage may set a folder for some of its tasks or calls, and not for others."""
    grid = agenda.project.grid
    if len(grid.runs) == 1 or hydra_folder.ENTERS_OWN_FOLDER.search(stage.settings.command):
        return
    concerned: dict[str, list[str]] = {}
    for task in {_programs(task): task for task in grid.tasks if task.stage is stage}.values():
        if remedy := hydra_calls.remedy_for(agenda.preparer.script(task, agenda.backend), layout):
            concerned.setdefault(remedy, []).append(str(task))
    for remedy, tasks in concerned.items():
        where = grid.document.where(stage.location("command"))
        yield f"{where}: {hydra_folder.PROBLEM}; in {abridge(tasks)}, {remedy}"


def _programs(task: Task) -> tuple[str, ...]:
    """The values by which tasks of one stage could run different programs."""
    return tuple(filter(_MAY_NAME_A_PROGRAM.search, map(str, task.runs[0].params.values())))


def _covers(pattern: str, path: str) -> bool:
    patterns = (pattern, os.path.join(pattern, "*"), pattern.replace("**/", ""))
    return pattern == "." or any(fnmatchcase(path, candidate) for candidate in patterns)
