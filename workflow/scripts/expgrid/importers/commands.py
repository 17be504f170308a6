"""A text file with one shell command a line."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

from expgrid.errors import UserError
from expgrid.importers.draft import Draft, Request, distinct_names
from expgrid.importers.sources import read_text

_FROM_THE_SCRIPT_ON = re.compile(r"([\w-]+)\.(?:py|sh)\b(.*)", re.DOTALL)
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<comment>(?<!\S)#.*)""", re.DOTALL)
_IN_THE_BACKGROUND = re.compile(r"(?<![&<>|])&(?![&>])")
_NOTHING_MORE = re.compile(r"(?:[\s;)}]|disown)*")


def convert(request: Request) -> Draft:
    warnings = []
    first_seen: dict[str, int] = {}
    for number, line in list(_lines(request.source))[: request.first]:
        where = f"{request.source}:{number}"
        rest = _after_the_background(line)
        if rest is not None and _NOTHING_MORE.fullmatch(rest):
            raise UserError(f"{where}: ends in &, so it would count as done at once; remove the &")
        if rest is not None and not re.search(r"\bwait\b", rest):
            problem = "counts as done without waiting for the command before &"
            warnings.append(f"{where}: {problem}; if that is the job, remove the &")
        if "CUDA_VISIBLE_DEVICES=" in line:
            problem = "sets CUDA_VISIBLE_DEVICES, so it may use a GPU that it was not granted"
            warnings.append(f"{where}: {problem}; remove that")
        if (first := first_seen.setdefault(line, number)) != number:
            warnings.append(f"{where}: repeats line {first}, and runs once; give each a seed")
    if not first_seen:
        raise UserError(f"{request.source}:1: has no commands; write one a line")
    names = distinct_names(map(_name, first_seen))
    jobs = {name: {"params": {"line": line}} for name, line in zip(names, first_seen, strict=True)}
    stage = {"command": "{line:raw}", **request.limits()}
    return Draft({"experiments": jobs, "stages": {"train": stage}}, warnings=warnings)


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each command with the number of its first line. A backslash continues a line."""
    pending: list[str] = []
    for number, line in enumerate(f"{read_text(path).rstrip()}\n".split("\n")[:-1], 1):
        if not pending and (not line.strip() or line.lstrip().startswith("#")):
            continue
        pending.append(line)
        if (len(line) - len(line.rstrip("\\"))) % 2 == 0:
            yield number + 1 - len(pending), "\n".join(pending).strip()
            pending = []
    if pending:
        raise UserError(f"{path}:{number}: ends in \\ with no line after it; finish the command")


def _after_the_background(line: str) -> str | None:
    """What follows the last command that is sent to the background, if there is one."""
    syntax = _QUOTED.sub(lambda found: "" if found["comment"] else "_", line)
    *before, rest = _IN_THE_BACKGROUND.split(syntax)
    return rest if before else None


def _name(line: str) -> str:
    """From the line alone, so that editing the list renames nothing."""
    script = _FROM_THE_SCRIPT_ON.search(line)
    words = re.findall(r"\w+(?:[.-]\w+)*", " ".join(script.groups()) if script else line)
    label = "_".join(words)[:40].rstrip("_.-") or "line"
    return f"{label}-{hashlib.sha256(line.encode()).hexdigest()[:6]}"
