"""expgrid check"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase

from expgrid.cli.common import add_project_options, open_project
from expgrid.control import messages
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.control.script_finder import ScriptFinder
from expgrid.grid.advice import advice


def configure(parser: ArgumentParser) -> None:
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    agenda = Agenda(project, Invocation())
    to_run = [unit for unit in agenda.wanted if unit.state != "done"]
    for line in messages.opening(project, agenda.plan, to_run, None):
        print(line)
    for warning in (*project.warnings, *_advice(agenda)):
        print(f"warning: {warning}")


def _advice(agenda: Agenda) -> Iterator[str]:
    grid = agenda.project.grid
    yield from advice(grid)
    for task in {task.stage: task for task in grid.tasks}.values():
        script = agenda.preparer.script(task, agenda.backend)
        for path in ScriptFinder(agenda.project).named_in(script):
            if not any(_covers(pattern, path) for pattern in task.inputs):
                where = grid.document.where(("stages", task.stage.name))
                yield f"{where}: editing {path} will not rerun this stage; list it under inputs"


def _covers(pattern: str, path: str) -> bool:
    patterns = (pattern, os.path.join(pattern, "*"), pattern.replace("**/", ""))
    return pattern == "." or any(fnmatchcase(path, candidate) for candidate in patterns)
