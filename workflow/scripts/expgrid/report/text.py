"""Users' text, made safe to show."""

from __future__ import annotations

import re

_TERMINAL_CODE = re.compile(r"\x1b(?:\[[0-9;?]*[A-Za-z]|\][^\x07\x1b\n]*(?:\x07|\x1b\\))")
_JOINERS = "\u200c\u200d"  # invisible, but part of the spelling of many languages


def without_terminal_codes(text: str) -> str:
    return _TERMINAL_CODE.sub("", text)


def printable(text: str) -> str:
    """One line, in which what would steer a terminal or reorder the text is spelt out."""
    if text.isprintable():
        return text
    return "".join(
        char if char.isprintable() or char in _JOINERS else ascii(char)[1:-1] for char in text
    )


def encodable(text: str) -> str:
    """JSON can spell half a surrogate pair, which neither a file nor a DataFrame can hold."""
    return text.encode(errors="replace").decode()


def shorten(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"
