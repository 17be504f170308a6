"""Hydra names its output folder after the clock, so runs that start in one second share it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from expgrid.grid.load import Grid
from expgrid.grid.runs import parameter_names
from expgrid.grid.stages import CompiledStage

PROBLEM = "Hydra runs that start in the same second share an output folder"
KEY = re.compile(r"hydra\.(?:run|sweep)\.dir\b")
ENTERS_OWN_FOLDER = re.compile(r"\bcd\s+\"?(?:\{dir\}|\$\{?EXPGRID_DIR)")

# Python has a -m too, which comes before the program and is followed by a module.
_MULTIRUN = re.compile(
    r"--multirun\b|hydra\.mode=MULTIRUN|\.py\b[^;&|\n]*\s-m(?!\S)"
    r"|\s-m\s+(?:\{args|[+~]*[\w./@]+=)"
)
_DECORATOR = re.compile(rb"^\s*@hydra\.main\b", re.MULTILINE)


def warning(grid: Grid, stage: CompiledStage, shell_texts: Iterable[str] = ()) -> Iterator[str]:
    """For a stage that runs Hydra, unless it sets a folder, itself or in one of these texts."""
    text = "\n".join((stage.settings.command, *shell_texts))
    key = key_for(text)
    is_set = (
        re.search(rf"{re.escape(key)}=\S*[{{$]", text)
        or ENTERS_OWN_FOLDER.search(text)
        or any(key in name for name in (*parameter_names(grid.file), *stage.settings.params))
    )
    if not is_set and len(grid.runs) > 1:
        where = grid.document.where(stage.location("command"))
        remedy = f"pass {key}={{dir}}, which reruns finished tasks"
        yield f"{where}: {PROBLEM}; unless your config keeps them apart, {remedy}"


def key_for(command: str) -> str:
    is_multirun = _MULTIRUN.search(command.replace("\\\n", " "))
    return "hydra.sweep.dir" if is_multirun else "hydra.run.dir"


def is_hydra_program(path: Path) -> bool:
    with suppress(OSError):
        return (
            path.suffix == ".py" and path.is_file() and bool(_DECORATOR.search(path.read_bytes()))
        )
    return False
