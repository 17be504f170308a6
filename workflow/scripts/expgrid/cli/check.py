"""expgrid check"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from expgrid.cli.common import add_project_options, open_project
from expgrid.control import code_policy, messages
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.grid import hydra_folder
from expgrid.grid.advice import advice
from expgrid.hook.layout import Layout
from expgrid.report.text import printable
from expgrid.runner.code.scripts import Scripts

_ONLY_MARKS = "only mark its results outdated; list it under inputs, or set on_code_change"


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
    if refusal := code_policy.refusal(agenda.plan, agenda.wanted):
        yield f"a launch would be refused: {refusal}"
    for task in {task.stage: task for task in grid.tasks}.values():
        script = agenda.preparer.script(task, agenda.backend)
        scripts = Scripts.of(script, Layout(root, root, str(grid.results)))
        if any(hydra_folder.is_hydra_program(Path(root, name)) for name in scripts.found):
            yield from hydra_folder.warning(grid, task.stage, scripts.texts)
        if task.stage.settings.on_code_change or "on_code_change" in grid.file.model_fields_set:
            continue
        for path in scripts.named:
            if not any(_covers(pattern, path) for pattern in task.inputs):
                where = grid.document.where(task.stage.location())
                yield f"{where}: editing {printable(path)} will not rerun this stage, {_ONLY_MARKS}"


def _covers(pattern: str, path: str) -> bool:
    patterns = (pattern, os.path.join(pattern, "*"), pattern.replace("**/", ""))
    return pattern == "." or any(fnmatchcase(path, candidate) for candidate in patterns)
