"""One line of the doctor's answer."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    level: Literal["ok", "warning", "unknown", "FAILED"]
    subject: str
    text: str
    remedy: str = ""
    """Every failure has one, which names the setting."""
    log: tuple[str, ...] = ()
