"""Split text into literal pieces and {placeholders}."""

from __future__ import annotations

import re
from dataclasses import dataclass

from expgrid.grid.model import WORD
from expgrid.grid.values import PARAMETER_NAME

_NAME = rf"(?:params\.{PARAMETER_NAME}|{WORD}(?:\.[\w-]+)*)"
_TOKEN = re.compile(
    rf"\{{(?P<escaped>\{{{_NAME}(?::\w+)?\}}|\{{args:[\w,]+\}})\}}"
    rf"|(?<!\$)\{{(?P<name>{_NAME})(?::(?P<mode>[^\s{{}}'\"]+))?\}}"
)
MODES = ("raw", "hydra")


@dataclass(slots=True, eq=False)
class Placeholder:
    name: str
    mode: str | None
    # Set by `grid.stages`: what it stands for.
    kind: str = ""
    key: str = ""
    stage: str = ""
    # Set by `grid.shell_syntax`: where in the shell's syntax it stands.
    context: str = "bare"
    may_merge: bool = False
    """Whether even a plain word would be read together with its neighbours."""
    terminator: str = ""

    def __str__(self) -> str:
        return f"{{{self.name}:{self.mode}}}" if self.mode else f"{{{self.name}}}"


class PlaceholderError(Exception):
    def __init__(self, slot: Placeholder, problem: str) -> None:
        super().__init__(f"{slot}: {problem}")
        self.slot = slot


Template = list[str | Placeholder]


def parse(text: str, known: set[str]) -> Template:
    """Alternating literals and placeholders, beginning and ending with a literal."""
    parts: Template = []
    literal, position = "", 0
    for token in _TOKEN.finditer(text):
        name, mode = token["name"], token["mode"]
        if mode and mode not in MODES and name not in known:
            continue  # {a:1} belongs to jq or JavaScript
        literal += text[position : token.start()]
        position = token.end()
        if token["escaped"]:
            literal += token["escaped"]
        else:
            parts += [literal, Placeholder(name, mode)]
            literal = ""
    return [*parts, literal + text[position:]]


def placeholders(template: Template) -> list[Placeholder]:
    return [part for part in template if isinstance(part, Placeholder)]
