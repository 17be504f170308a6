"""Faults that the user can mend, reported as one message with no traceback."""

from __future__ import annotations

from collections.abc import Iterable

from expgrid.inert import inert


class UserError(Exception):
    """Its text says what is wrong, where, and what to do."""


def suggest(word: str, valid: Iterable[str], otherwise: str = "") -> str:
    """The remedy for an unknown word: the nearest valid one, else `otherwise` or the choices."""
    from difflib import get_close_matches

    choices = list(dict.fromkeys(valid))
    by_lower_case = {choice.lower(): choice for choice in choices}
    if nearest := get_close_matches(word.lower(), by_lower_case, n=1):
        return f'did you mean "{by_lower_case[nearest[0]]}"?'
    if otherwise or not choices:
        return otherwise or "there are none"
    return f"use one of: {abridge(choices, 16)}"


def abridge(words: Iterable[str], most: int = 3) -> str:
    listed = list(words)
    rest = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + rest


def describe(error: Exception) -> str:
    if isinstance(error, OSError):
        return inert(f"{error.filename2 or error.filename or 'expgrid'}: {error.strerror or error}")
    return inert(str(error)) if isinstance(error, UserError) else repr(error)
