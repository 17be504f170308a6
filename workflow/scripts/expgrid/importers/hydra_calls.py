"""Find where a job's shell text starts a Hydra program with no output folder of its own."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from expgrid.grid import hydra_folder
from expgrid.importers.shell_text import syntax

# The inner quotes are for Hydra, whose bare words take few characters.
FOLDER = "\"'$EXPGRID_DIR'\""

_CALL = re.compile(
    r"\b(?:python[\d.]*|torchrun|accelerate)\s[^;&|\n]{0,500}?"
    r"(?:(?<!\S)(?P<file>[\w./-]+\.py)|(?<!\S)-m\s+(?P<module>(?!torch\.)[\w.]+))(?![^\s;&|)])"
    r"(?P<arguments>[^;&|()<>\n]*?)(?=[ \t]*(?:\d?[<>]|[;&|()\n]|\Z))"
)
_OVERRIDE = re.compile(r"\s[+~]{0,2}\w[\w./@]*=")


class Call(NamedTuple):
    position: int
    """Where one more override can go. Hydra takes them only in one unbroken row."""
    override: str


def calls(text: str) -> Iterator[Call]:
    bare = syntax(text)
    for call in _CALL.finditer(bare):
        program = call["file"] or f"{call['module'].replace('.', '/')}.py"
        folders = ("", *re.findall(r"\bcd\s+([\w./-]+)", bare[: call.start()])[-1:])
        arguments = text[call.start("arguments") : call.end()]
        is_hydra = any(hydra_folder.is_hydra_program(Path(folder, program)) for folder in folders)
        if is_hydra and not hydra_folder.KEY.search(arguments):
            first = _OVERRIDE.search(bare, call.start("arguments"), call.end())
            key = hydra_folder.key_for(program + arguments)
            yield Call(first.start() if first else call.end(), f"{key}={FOLDER}")
