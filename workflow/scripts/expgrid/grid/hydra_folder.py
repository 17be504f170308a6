"""Hydra names its output folder after the clock, so runs that start in one second share it."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

PROBLEM = "Hydra runs that start in the same second share an output folder"
KEY = re.compile(r"hydra\.(?:run|sweep)\.dir\b")

_OWN_FOLDER = re.compile(rf"{KEY.pattern}=\S*[{{$]|\bcd\s+\"?\{{dir\}}")
_MULTIRUN = re.compile(r"--multirun\b|\.py\b.*\s-m(?!\S)")
_DECORATOR = re.compile(rb"^\s*@hydra\.main\b", re.MULTILINE)


def is_set(command: str) -> bool:
    """To something that can differ between tasks."""
    return bool(_OWN_FOLDER.search(command))


def key_for(command: str) -> str:
    return "hydra.sweep.dir" if _MULTIRUN.search(command) else "hydra.run.dir"


def is_hydra_program(path: Path) -> bool:
    with suppress(OSError):
        return (
            path.suffix == ".py" and path.is_file() and bool(_DECORATOR.search(path.read_bytes()))
        )
    return False
