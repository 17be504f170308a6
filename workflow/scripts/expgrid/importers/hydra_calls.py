"""Find where a job's shell text starts a Hydra program with no output folder of its own."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from expgrid.grid import hydra_folder
from expgrid.hook.layout import Layout
from expgrid.importers.shell_text import FUNCTION, syntax
from expgrid.runner.code.scripts import Scripts

_CALL = re.compile(
    r"\b(?:python[\d.]*|torchrun|accelerate)\s[^;&|\n]{0,500}?"
    r"(?:(?<!\S)(?P<file>[\w./-]+\.py)|(?<!\S)-m\s+(?P<module>(?!torch\.)[\w.]+))(?![^\s;&|)])"
    r"(?P<arguments>[^;&|()<>\n]*?)(?=[ \t]*(?:\d?[<>]|[;&|()\n]|\Z))"
)
_OVERRIDE = re.compile(r"\s[+~]{0,2}\w[\w./@]*=")

_LOOP_KEYWORD = re.compile(r"(?:^|[;&\n)])\s*(do|done)(?![\w=.-])")
# The shell expands their words once for all the calls.
_REPEATS_ITS_WORDS = re.compile(r"(?<![^\s;&|(])(?:xargs|parallel|find)\s[^;&|\n]*\Z")
_COMMAND = re.compile(r"(?:[^;&|\n]|(?<=[<>])&|&(?=>))+")
_ASSIGNS = re.compile(r"""\s*(?:export\s+)?\w+\+?=(?:"[^"]*"|'[^']*'|\(.*\)|[^\s"'])*+\s*""")
_ONLY_READS = re.compile(r"\s*(?:cat|cp|echo|git|grep|ln|ls|sed)\s")


class Call(NamedTuple):
    position: int
    """Where one more override can go. Hydra takes them only in one unbroken row."""
    override: str


def calls(text: str) -> Iterator[Call]:
    """Those that the text makes itself, each with a folder that no other call gets."""
    bare = syntax(text)
    found = [call for call in _CALL.finditer(bare) if _is_hydra(call)]
    for number, call in enumerate(found, 1):
        before, arguments = bare[: call.start()], text[call.start("arguments") : call.end()]
        key = hydra_folder.key_for(_program(call) + arguments)
        if key in arguments or _REPEATS_ITS_WORDS.search(before):
            continue
        below = f"/{number}" if len(found) > 1 else ""
        if _may_repeat(before):
            below += "/$(date +%F_%H-%M-%S.%N)"
        first = _OVERRIDE.search(bare, call.start("arguments"), call.end())
        yield Call(first.start() if first else call.end(), f"{key}={_folder(below)}")


def with_folders(text: str) -> str:
    for position, override in reversed([*calls(text)]):
        text = f"{text[:position]} {override}{text[position:]}"
    return text


def remedy_for(text: str, layout: Layout | None = None) -> str | None:
    """None unless the text reaches Hydra with no folder, be it through scripts or in quotes."""
    layout = layout or Layout(os.getcwd(), os.getcwd(), os.path.abspath("results"))
    commands = (text[slice(*command.span())] for command in _COMMAND.finditer(syntax(text)))
    scripts = Scripts.of("\n".join(filterfalse(_is_harmless, commands)), layout)
    reached = "\n".join(scripts.texts)
    key = hydra_folder.key_for(reached)
    if key in reached or hydra_folder.ENTERS_OWN_FOLDER.search(reached):
        return None
    if any(hydra_folder.is_hydra_program(Path(layout.workdir, name)) for name in scripts.found):
        return f"give each call its own {key} under $EXPGRID_DIR"
    return None


def _folder(below: str) -> str:
    """The inner quotes are for Hydra, whose bare words take few characters."""
    return f"\"'$EXPGRID_DIR{below}'\""


def _is_harmless(command: str) -> bool:
    has_folder = hydra_folder.key_for(command) in command and not _ASSIGNS.fullmatch(command)
    return has_folder or bool(_ONLY_READS.match(command))


def _program(call: re.Match[str]) -> str:
    return call["file"] or f"{call['module'].replace('.', '/')}.py"


def _is_hydra(call: re.Match[str]) -> bool:
    entered = re.findall(r"\bcd\s+([\w./-]+)", call.string[: call.start()])[-1:]
    return any(hydra_folder.is_hydra_program(Path(base, _program(call))) for base in ("", *entered))


def _may_repeat(before: str) -> bool:
    """Whether what follows this text is in a loop, or may be in a function."""
    keywords = _LOOP_KEYWORD.findall(before)
    return keywords.count("do") > keywords.count("done") or bool(FUNCTION.search(before))
