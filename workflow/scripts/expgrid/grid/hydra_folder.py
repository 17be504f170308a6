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

_OWN_FOLDER = re.compile(rf"{KEY.pattern}=\S*[{{$]|\bcd\s+\"?\{{dir\}}")
_MULTIRUN = re.compile(r"--multirun\b|\.py\b.*\s-m(?!\S)")
_DECORATOR = re.compile(rb"^\s*@hydra\.main\b", re.MULTILINE)


def warning(grid: Grid, stage: CompiledStage, shell_texts: Iterable[str] = ()) -> Iterator[str]:
    """For a stage that runs Hydra, unless it sets a folder, itself or in one of these texts."""
    command, parameters = (
        stage.settings.command,
        (*parameter_names(grid.file), *stage.settings.params),
    )
    is_set = any(map(_OWN_FOLDER.search, (command, *shell_texts))) or any(
        map(KEY.search, parameters)
    )
    if not is_set and len(grid.runs) > 1:
        where = grid.document.where(stage.location("command"))
        remedy = f"pass {key_for(command)}={{dir}}, which reruns finished tasks"
        yield f"{where}: {PROBLEM}; unless your config keeps them apart, {remedy}"


def key_for(command: str) -> str:
    return "hydra.sweep.dir" if _MULTIRUN.search(command) else "hydra.run.dir"


def is_hydra_program(path: Path) -> bool:
    with suppress(OSError):
        return (
            path.suffix == ".py" and path.is_file() and bool(_DECORATOR.search(path.read_bytes()))
        )
    return False
