"""The version: a fingerprint of all that determines a task's result.

Any change to what is hashed here, or how, retrains every user's grid. Tests pin the outcome.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from functools import cache

from expgrid.grid import quoting
from expgrid.grid.default_options import without_options
from expgrid.grid.tasks import Task
from expgrid.grid.template import PlaceholderError, Template

VERSION_DIGITS = 20

# A word of these characters hashes like the same word typed into the command, so that a literal
# can become a parameter or an axis. Other words are fenced with NUL, which no text can hold.
_LIKE_A_LITERAL = re.compile(r"[A-Za-z0-9_@%+=:,./-]+")


def assign_version(task: Task) -> None:
    """Set the definition and version. Inputs, and the versions of needed tasks, must be known."""
    stage, settings = task.stage, task.stage.settings
    fields = [stage.name, str(task.runs[0].replica) if "replica" in stage.per else ""]
    fields.append(_filled_command(task))
    for key, template in _hashed(task)[1].items():
        fields += ["env", key, _filled(task, template, is_shell=False)]
    for pattern, digest in sorted(task.inputs.items()):
        fields += ["input", pattern, digest]
    if settings.on_timeout == "done":
        fields += ["budget", f"{(task.resources().time or 0) * settings.slices:.3f}"]
    if settings.during:
        fields += ["worker", str(task.copy), settings.ready or ""]
    task.definition = _digest(fields)
    task.version = _digest([task.definition, *sorted(_upstream_fields(task))])


def join_versions(team: Sequence[Task]) -> None:
    """Members of a team shape each other's results, so each one's version covers them all."""
    ties = {
        task: _digest([task.version, *sorted(t.version for t in task.trainers)]) for task in team
    }
    definitions = sorted(task.definition for task in team)
    shared_definition, shared_version = _digest(definitions), _digest(sorted(ties.values()))
    for task in team:
        task.definition = _digest([task.definition, shared_definition])
        task.version = _digest([ties[task], shared_version])


def command_digest(task: Task) -> str:
    """Of the command and env. Not part of the version: it tells what an edit has changed."""
    env = [f"{key}={_filled(task, text, is_shell=False)}" for key, text in _hashed(task)[1].items()]
    return _digest([_filled_command(task), *env])


def _filled_command(task: Task) -> str:
    return _filled(task, _hashed(task)[0], is_shell=True).strip()


def _hashed(task: Task) -> tuple[Template, dict[str, Template]]:
    """The command and env."""
    stage = task.stage
    return without_options(stage, task.omitted) if task.omitted else (stage.command, stage.env)


def _upstream_fields(task: Task) -> list[str]:
    fields = []
    for name, upstream in task.needs.items():
        slots = task.stage.upstream_slots.get(name)
        for other in upstream:
            # Coordinates are tied to their task, because the order of tasks is not hashed.
            words = [word for slot in slots for word in other.offered(slot)] if slots else []
            fields.append("\0".join([other.version, *words]))
    return fields


def _filled(task: Task, template: Template, *, is_shell: bool) -> str:
    pieces = []
    for part in template:
        if isinstance(part, str):
            pieces.append(part)
        elif part.kind == "check":
            continue
        elif part.kind in ("place", "folder"):
            pieces.append(f"\0\0{part.name}\0")
        else:
            words = task.hashed_words(part) if task.omitted or task.withheld else task.words(part)
            if part.kind == "upstream":
                words.sort()
            if is_shell and part.mode != "raw":
                if part.context in ("arithmetic", "verbatim") and (
                    problem := quoting.refusal(part, words)
                ):
                    raise PlaceholderError(part, problem)
                words = list(map(_fenced, words))
            pieces.append(" ".join(words))
    return "".join(pieces)


@cache
def _fenced(word: str) -> str:
    return word if _LIKE_A_LITERAL.fullmatch(word) else f"\0{len(word)}:{word}\0"


def _digest(fields: list[str]) -> str:
    text = "".join([f"{len(field)}:{field}" for field in fields])
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:VERSION_DIGITS]
