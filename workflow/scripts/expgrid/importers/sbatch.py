"""Read a script's #SBATCH lines."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from expgrid import sbatch_options
from expgrid.errors import UserError
from expgrid.quantities import parse_duration

T = TypeVar("T")

DIRECTIVE = re.compile(r"#SBATCH(?=\s|--?\w)")
_EXPORTED = re.compile(r"""(?:'[^']*'|"[^"]*"|[^,])+""")
_LARGEST_ARRAY = 100_000


@dataclass(frozen=True)
class Directives:
    path: Path
    text: str
    """The whole script."""
    values: dict[str, str | None]
    """By option, the last of each."""
    lines: dict[str, int]

    @classmethod
    def read(cls, path: Path, text: str) -> Directives:
        directives = cls(path, text, {}, {})
        for number, line in enumerate(header(text), 1):
            if DIRECTIVE.match(line):
                directives._add(number, line.removeprefix("#SBATCH"))
        return directives

    def where(self, option: str) -> str:
        return f"{self.path}:{self.lines[option]}"

    def parsed(self, option: str, parse: Callable[[str], T]) -> T | None:
        """None if it is not given. `parse` raises ValueError with an example."""
        if option not in self.values:
            return None
        value = self.values[option] or ""
        try:
            return parse(value)
        except ValueError as example:
            problem = f'{option} cannot be "{value}"; write it like {example}'
            raise UserError(f"{self.where(option)}: {problem}") from None

    def time(self) -> str | None:
        """None also for no limit."""
        return self.parsed("--time", _time)

    def count(self, option: str) -> int | None:
        return self.parsed(option, _count)

    def fewest_nodes(self) -> int | None:
        return self.parsed("--nodes", _fewest_nodes)

    def mib(self, option: str) -> int | None:
        return self.parsed(option, _mib)

    def array(self) -> list[int]:
        return self.parsed("--array", _indices) or []

    def warning(self) -> tuple[str, str] | None:
        """The signal that the script asks for, and how many seconds before its limit."""
        return self.parsed("--signal", _signal)

    def exports(self) -> list[str]:
        """The items of --export in their order, each ALL, NONE, NAME or NAME=VALUE."""
        items = _EXPORTED.findall(self.values.get("--export") or "ALL")
        unquoted = (re.sub(r"""^(['"])(.*)\1$""", r"\2", item) for item in items)
        return ["ALL" if item.upper() == "ALL" else item for item in unquoted]

    def interpreter(self) -> list[str]:
        first_line = self.text.partition("\n")[0]
        named = first_line[2:].strip().split(None, 1) if first_line.startswith("#!") else []
        return named or ["bash"]

    def _add(self, number: int, text: str) -> None:
        where = f"{self.path}:{number}"
        try:
            words = shlex.split(text, comments=True)
        except ValueError:
            raise UserError(f"{where}: has an unclosed quote; close it") from None
        for option, value in sbatch_options.pairs(words):
            if option.lower() in ("hetjob", "packjob"):
                remedy = "write its parts as a stage and its workers (during:)"
                raise UserError(f"{where}: a heterogeneous job cannot be imported; {remedy}")
            if not sbatch_options.is_option(option):
                remedy = "write options like --time=3:00:00, and put # before a comment"
                raise UserError(f'{where}: "{option}" is not an sbatch option; {remedy}')
            self.values[option], self.lines[option] = value, number


def header(text: str) -> list[str]:
    """What sbatch reads: up to the first line that is neither blank nor a comment."""
    return list(takewhile(lambda line: line.strip()[:1] in ("", "#"), text.split("\n")))


def _time(text: str) -> str | None:
    """None for no limit. Slurm reads 30 as minutes, and 1:30 as minutes and seconds."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    if short := re.fullmatch(r"(\d+)(?::(\d+))?", text):
        text = f"{short[1]}m" + (f"{short[2]}s" if short[2] else "")
    try:
        return text if parse_duration(text) else None
    except ValueError:
        raise ValueError("3:00:00 or 0-03:00") from None


def _count(text: str) -> int:
    if not re.fullmatch(r"0*[1-9][0-9]{0,4}", text):
        raise ValueError("4")
    return int(text)


def _fewest_nodes(text: str) -> int:
    if not (fewest := re.fullmatch(r"0*([1-9][0-9]{0,5})(?:[-,:][0-9]+)*", text)):
        raise ValueError("2 or 2-4")
    return int(fewest[1])


def _mib(text: str) -> int:
    if not (size := re.fullmatch(r"(\d{1,12})(?:([KMGT])B?)?", text.upper())):
        raise ValueError("4000M or 32G")
    return math.ceil(int(size[1]) * (1 << 10 * "KMGT".index(size[2] or "M")) / 1024)


def _indices(text: str) -> list[int]:
    indices: set[int] = set()
    for part in text.partition("%")[0].split(","):
        span = re.fullmatch(r"(\d{1,7})(?:-(\d{1,7})(?::([1-9]\d*))?)?", part)
        found = span and range(int(span[1]), int(span[2] or span[1]) + 1, int(span[3] or 1))
        if not found or len(found) > _LARGEST_ARRAY:
            raise ValueError("0-9 or 1,3,5")
        indices.update(found)
    return sorted(indices)


def _signal(text: str) -> tuple[str, str]:
    found = re.fullmatch(r"(?:[RB]+:)?(?:SIG)?(\w+)(?:@(\d+))?", text.upper())
    names = {"1": "HUP", "2": "INT", "10": "USR1", "12": "USR2", "15": "TERM"}
    if not found or (name := names.get(found[1], found[1])) not in names.values():
        raise ValueError("B:USR1@120, with TERM, INT, HUP, USR1 or USR2")
    return name, found[2] or "60"
