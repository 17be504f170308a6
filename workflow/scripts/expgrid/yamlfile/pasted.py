"""Warnings about what comes with text that is pasted from a web page, a chat or a paper.

The text stays as it is: the character may be meant, and is part of the version.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from typing import Any

from expgrid.yamlfile.document import Document, Location

_SHELL_KEYS = {"command", "setup", "wrapper", "extra", "sbatch", "submit", "status", "cancel"}
_MOST_CHARACTERS = 30

_SPACES = r"\xa0\u1680\u2000-\u200a\u202f\u205f\u3000"
_UNSEEN = r"\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
_JOINERS = r"\u200c\u200d"  # part of the spelling of many languages
_DASHES = r"\u2010-\u2015\u2212"
_QUOTES = r"\u2018-\u201f\u2032\u2033"
_FULL_WIDTH = r"\uff01-\uff5e"

_HIDDEN = re.compile(rf"[{_SPACES}{_UNSEEN}]|(?<![^\x00-\x7f])[{_JOINERS}]")
_LOOK_ALIKE = re.compile(f"[{_DASHES}{_QUOTES}{_FULL_WIDTH}]")
_SUSPECT = re.compile(f"{_HIDDEN.pattern}|{_LOOK_ALIKE.pattern}")
_SHELL_PIECE = re.compile(
    r"(?P<comment>(?<![^ \t\n])#.*)|(?P<quoted>'[^']*'|\"[^\"]*\")|\\.|[^ \t\n'\"\\]+"
)


def pasted_characters(document: Document, under: Location = ()) -> list[str]:
    """One warning for each line, of the whole file or of its part `under` these keys."""
    if not _SUSPECT.search(document.text):
        return []
    found = (
        (location, piece, char)
        for location, text in _texts(document.data, ())
        if location[: len(under)] == under and not text.isascii()
        for piece, char in (_in_value if _SHELL_KEYS.isdisjoint(location) else _in_shell)(text)
    )
    warnings: dict[str, str] = {}
    for location, piece, char in islice(found, _MOST_CHARACTERS):
        place = document.where(location, document.line(location, quoting=piece))
        name = f"U+{ord(char):04X} ({unicodedata.name(char).lower()})"
        warnings.setdefault(place, f"{place}: has the character {name}; {_remedy(char)}")
    return list(warnings.values())


def _texts(node: Any, location: Location) -> Iterator[tuple[Location, str]]:
    if isinstance(node, str):
        yield location, node
    elif isinstance(node, dict | list):
        for key, child in node.items() if isinstance(node, dict) else enumerate(node):
            yield from _texts(child, (*location, key))


def _in_shell(text: str) -> Iterator[tuple[str, str]]:
    """Yields a piece of a line, and its character. In quotes, one that shows is mere text."""
    for piece in _SHELL_PIECE.finditer(text):
        pattern = _HIDDEN if piece["quoted"] else _SUSPECT
        for line in () if piece["comment"] else piece[0].split("\n"):
            if found := pattern.search(line):
                yield line, found[0]


def _in_value(text: str) -> Iterator[tuple[str, str]]:
    """Prose has a right to these. A number, a name or a path that is otherwise ASCII has not."""
    found = _LOOK_ALIKE.match(text) or _HIDDEN.search(text)
    if found and _SUSPECT.sub("", text).isascii():
        yield found[0], found[0]


def _remedy(char: str) -> str:
    if re.match(f"[{_UNSEEN}{_JOINERS}]", char):
        return "it is invisible, so type that word again"
    if re.match(f"[{_SPACES}]", char):
        return "if it was pasted by mistake, type a plain space in its place"
    if re.match(f"[{_DASHES}]", char):
        return "if it was pasted by mistake, type - or -- in its place"
    return "if it was pasted by mistake, type the plain character in its place"
