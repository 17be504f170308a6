"""Users' text and logs, with whatever would steer a terminal spelt out."""

from __future__ import annotations

import re
from typing import Any, TextIO

# Control characters but tab and line feed, those that reorder text, and undecodable bytes.
_STEERS = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
_ANY = re.compile(_STEERS)
_BEYOND_ITS_LINE = re.compile(rf"(\x1b\[[0-9;:]*[mK]|[\r\x08])|{_STEERS}")


def inert(text: str) -> str:
    return _ANY.sub(_spelt, text)


def inert_log(text: str) -> str:
    """Colours stay, and so do progress bars that redraw their own line."""
    return _BEYOND_ITS_LINE.sub(lambda found: found[1] or _spelt(found), text)


class InertStream:
    """A text stream that makes all that is printed inert. Our own colours go to `unguarded`."""

    def __init__(self, unguarded: TextIO) -> None:
        self.unguarded = unguarded

    def write(self, text: str) -> int:
        return self.unguarded.write(inert(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unguarded, name)


def _spelt(found: re.Match[str]) -> str:
    return ascii(found[0])[1:-1]
