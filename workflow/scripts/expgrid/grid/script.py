"""The shell script of one task: its environment and its command, with values filled in."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Callable
from itertools import pairwise

from expgrid.grid import arguments
from expgrid.grid.quoting import Quoter
from expgrid.grid.shell_syntax import annotate
from expgrid.grid.stage_names import PREVIOUS
from expgrid.grid.stages import SET_BY_RUNNER
from expgrid.grid.tasks import Task
from expgrid.grid.template import Placeholder, Template
from expgrid.store.execution import ARGUMENTS

# As an assignment, not as a program's argument. A ~ would no longer be expanded after ours.
_SETS_PYTHON_PATH = re.compile(
    r"(?:^|[;&|({]|\b(?:export|env|then|do|else) )[ \t]*(?:\w+=[^\s;&|]*[ \t]+){0,20}?"
    r"PYTHONPATH=(?![\s;&|)~]|''|\"\"|\Z)",
    re.MULTILINE,
)


def keeping_hook(script: str) -> str:
    """The script, with the hook's folder put first wherever it sets PYTHONPATH."""
    if not (ends := [found.end() for found in _SETS_PYTHON_PATH.finditer(script)]):
        return script
    first, *pieces = (script[start:end] for start, end in pairwise([0, *ends, len(script)]))
    slots = [Placeholder("", None) for _ in pieces]
    template: Template = [first]
    for slot, piece in zip(slots, pieces, strict=True):
        template += [slot, piece]
    annotate(template)
    for slot, piece in zip(slots, pieces, strict=True):
        first += f'"$EXPGRID_FIRST"{piece}' if slot.context == "bare" else piece
    return first


def arguments_json(task: Task) -> str | None:
    """The content of its {args:file}, if it has one."""
    return task.words(slot)[0] if (slot := task.stage.arguments_file) else None


def render_script(task: Task, folder_of: Callable[[Task], str], python: str) -> str:
    """Whoever runs it first writes any `arguments_json` to ARGUMENTS, beside the task's folder."""
    quoter = Quoter()

    def words(slot: Placeholder) -> list[str]:
        if slot.kind == "folder" or (slot.kind, slot.name) == ("place", "dir"):
            folders = map(folder_of, task.named(slot.stage) if slot.kind == "folder" else [task])
            return list(map(arguments.hydra_value, folders) if slot.mode == "hydra" else folders)
        if (slot.kind, slot.name) == ("place", PREVIOUS):
            folder = "".join(map(folder_of, task.needs.get(task.stage.name, ())))
            return [arguments.hydra_value(folder) if slot.mode == "hydra" else folder]
        if slot.kind == "place":
            return [python]
        if arguments.is_file(slot):
            return [os.path.join(os.path.dirname(folder_of(task)), ARGUMENTS)]
        return task.words(slot)

    def in_command(part: str | Placeholder) -> str:
        if isinstance(part, str):
            return part
        if part.kind == "check":
            return "\n(exit $?)"  # a plain command with the line's status, which `set -e` heeds
        if part.kind == "place" and part.name in SET_BY_RUNNER:
            return quoter.variable(part, SET_BY_RUNNER[part.name])
        return quoter.words(part, words(part))

    def in_environment(part: str | Placeholder) -> str:
        if isinstance(part, str):
            return part and shlex.quote(part)
        if part.kind == "place" and part.name in SET_BY_RUNNER:
            return f'"${SET_BY_RUNNER[part.name]}"'
        return shlex.quote(" ".join(words(part)))

    command = "".join(map(in_command, task.stage.command))
    exports = [
        f"export {key}={''.join(map(in_environment, template))}"
        for key, template in task.stage.env.items()
    ]
    # So that a dry run, a record and a diff show these values, as they do the others.
    remark = [f"# {ARGUMENTS}: {content}"] if (content := arguments_json(task)) else []
    return "\n".join([*remark, *exports, *quoter.assignments(), command])
