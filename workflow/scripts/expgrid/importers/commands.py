"""A text file with one shell command a line."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from expgrid.errors import UserError
from expgrid.grid import hydra_folder
from expgrid.importers import hydra_calls, shell_text
from expgrid.importers.draft import Draft, Request, Settings, distinct_names
from expgrid.importers.sources import has_directives, read_text

_FROM_THE_SCRIPT_ON = re.compile(r"([\w-]+)\.(?:py|sh)\b(.*)", re.DOTALL)


def convert(request: Request) -> Draft:
    warnings = []
    if has_directives(request.source):
        problem = "its #SBATCH lines are left out, and each line is a job"
        warnings.append(f"{request.source}: {problem}; for one job, pass --format scripts")
    first_seen: dict[str, int] = {}
    for number, line in list(_lines(request.source))[: request.first]:
        where = f"{request.source}:{number}"
        if shell_text.ends_in_the_background(line):
            raise UserError(f"{where}: ends in &, so it would count as done at once; remove the &")
        warnings += [f"{where}: {problem}" for _, problem in shell_text.pitfalls(line)]
        if remedy := hydra_calls.remedy_for(hydra_calls.with_folders(line)):
            warnings.append(f"{where}: {hydra_folder.PROBLEM}; {remedy}")
        if (first := first_seen.setdefault(line, number)) != number:
            warnings.append(f"{where}: repeats line {first}, and runs once; give each a seed")
    if not first_seen:
        raise UserError(f"{request.source}:1: has no commands; write one a line")
    names = distinct_names(map(_name, first_seen))

    def grid(lines: Iterable[str]) -> Settings:
        jobs = {name: {"params": {"line": line}} for name, line in zip(names, lines, strict=True)}
        stage = {"command": "{line:raw}", **request.limits()}
        return {"experiments": jobs, "stages": {"train": stage}}

    draft = Draft(grid(map(hydra_calls.with_folders, first_seen)), warnings=warnings)
    if (as_typed := grid(first_seen)) != draft.grid:
        remedy = "in those that have not run, give each call its own hydra.run.dir in $EXPGRID_DIR"
        kept = (
            f"the lines are kept as they are, since they have results, but {hydra_folder.PROBLEM}"
        )
        draft.earlier = Draft(as_typed, warnings=[*warnings, f"{kept}; {remedy}"])
    return draft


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


def _name(line: str) -> str:
    """From the line alone, so that editing the list renames nothing."""
    script = _FROM_THE_SCRIPT_ON.search(line)
    words = re.findall(r"\w+(?:[.-]\w+)*", " ".join(script.groups()) if script else line)
    label = "_".join(words)[:40].rstrip("_.-") or "line"
    return f"{label}-{hashlib.sha256(line.encode()).hexdigest()[:6]}"
