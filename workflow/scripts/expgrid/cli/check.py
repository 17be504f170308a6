"""expgrid check"""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from fnmatch import fnmatchcase

from expgrid.backends import backend_named
from expgrid.cli.common import add_project_options, open_project
from expgrid.grid.advice import advice
from expgrid.launch import messages
from expgrid.launch.controller import Invocation, Launch
from expgrid.launch.scripts import ScriptFinder


def configure(parser: ArgumentParser) -> None:
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    project.validate()
    launch = Launch(project, Invocation())
    to_run = [job for job in launch.wanted if job.state != "done"]
    for line in messages.opening(project, launch.plan, to_run, None):
        print(line)
    for warning in (*project.warnings, *_advice(launch)):
        print(f"warning: {warning}")


def _advice(launch: Launch) -> Iterator[str]:
    grid = launch.project.grid
    yield from advice(grid)
    for task in {task.stage: task for task in grid.tasks}.values():
        script = launch.preparer.script(task, backend_named("local"))
        for path in ScriptFinder(launch.project).named_in(script):
            if not any(_covers(pattern, path) for pattern in task.inputs):
                where = grid.document.where(("stages", task.stage.name))
                yield f"{where}: editing {path} will not rerun this stage; list it under inputs"


def _covers(pattern: str, path: str) -> bool:
    patterns = (pattern, os.path.join(pattern, "*"), pattern.replace("**/", ""))
    return pattern == "." or any(fnmatchcase(path, candidate) for candidate in patterns)
