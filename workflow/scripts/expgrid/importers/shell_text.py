"""Find what in a job's shell text would go wrong without a word."""

from __future__ import annotations

import re
from collections.abc import Iterator

_NOT_SYNTAX = re.compile(
    r"""\\.|(?P<single>'[^']*')|(?P<double>"(?:\\.|[^"\\])*")|(?P<comment>(?<!\S)#[^\n]*)"""
    r"|(?P<arithmetic>\(\([^()\n]*(?:\([^()\n]*\)[^()\n]*)*\)\))"
    r"""|(?<!<)<<-?[ \t]*['"]?(?P<end>\w+)['"]?[^\n]*(?P<document>\n.*?(?:^\t*(?P=end)$|\Z))""",
    re.DOTALL | re.MULTILINE,
)
_IN_THE_BACKGROUND = re.compile(r"(?<![&<>|;])&(?![&>])")
_NOTHING_MORE = re.compile(r"(?:[\s;)}]|disown)*")
_PINS_GPUS = re.compile(r"""CUDA_VISIBLE_DEVICES=(?!["']?\$\{?CUDA_VISIBLE_DEVICES)""")
_ARGUMENT = re.compile(r"\$\{?([1-9@*])")
_SETS_ARGUMENTS = re.compile(r"\bset\s+--\s")
FUNCTION = re.compile(r"(?:\bfunction\s+[\w:.-]+|\w[ \t]*\(\))\s*\{")
_BRACE = re.compile("[{}]")
_SUBMITS = re.compile(r"(?:^|[;&|(`]|\b(?:then|do|else) )[ \t]*(sbatch)\s", re.MULTILINE)


def pitfalls(text: str) -> Iterator[tuple[int, str]]:
    """Each kind once: its line, counted from 0, and what to say of it."""
    bare = syntax(text)

    def line(position: int) -> int:
        return text.count("\n", 0, position)

    if (at := _last_background(bare)) and not re.search(r"\bwait\b", bare[at:]):
        problem = "counts as done without waiting for the command before &"
        yield line(at - 1), f"{problem}; if that is the job, remove the & or add wait"
    if found := _PINS_GPUS.search(syntax(text, keep=("single", "double", "document"))):
        problem = "sets CUDA_VISIBLE_DEVICES, so it may use a GPU that it was not granted"
        yield line(found.start()), f"{problem}; remove that"
    expanded = _without_functions(syntax(text, keep=("double", "arithmetic")), bare)
    if (found := _ARGUMENT.search(expanded)) and not _SETS_ARGUMENTS.search(bare[: found.start()]):
        problem = f"reads ${found[1]}, but is given no arguments"
        yield line(found.start()), f"{problem}; write the value in its place"
    if found := _SUBMITS.search(bare):
        problem = "submits a job that expgrid will not follow or wait for"
        yield line(found.start(1)), f"{problem}; import that job, or use --slices to go on"


def ends_in_the_background(text: str) -> bool:
    bare = syntax(text)
    return bool((at := _last_background(bare)) and _NOTHING_MORE.fullmatch(bare, at))


def syntax(text: str, keep: tuple[str, ...] = ()) -> str:
    """The text at the same length, with comments blank, and _ for all that is quoted."""

    def masked(found: re.Match[str]) -> str:
        if found.lastgroup in keep:
            return found[0]
        if found["document"]:
            opening = found[0].removesuffix(found["document"])
            return syntax(opening, keep) + "_" * len(found["document"])
        return (" " if found["comment"] or found[0] == "\\\n" else "_") * len(found[0])

    return _NOT_SYNTAX.sub(masked, text)


def _last_background(bare: str) -> int:
    """The position after the last & that sends a command there, or 0."""
    return max((found.end() for found in _IN_THE_BACKGROUND.finditer(bare)), default=0)


def _without_functions(text: str, bare: str) -> str:
    """A function's $1 is its own."""
    end = 0
    while function := FUNCTION.search(bare, end):
        start, end, depth = function.end(), len(bare), 1
        for brace in _BRACE.finditer(bare, start):
            if not (depth := depth + (1 if brace[0] == "{" else -1)):
                end = brace.start()
                break
        text = text[:start] + "_" * (end - start) + text[end:]
    return text
