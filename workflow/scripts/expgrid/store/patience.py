"""How long doubt may last before it is taken for an answer. Only this process's clock counts."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import TypeVar

FILE_DELAY_SECONDS = 60
"""NFS keeps what it knows of a folder for up to a minute."""
OUTAGE_SECONDS = 600

_Answer = TypeVar("_Answer")


class Patience:
    """A timer that starts when it is first asked, and again when the doubt is of another kind."""

    def __init__(self) -> None:
        self._seconds: float | None = None
        self._since = 0.0

    def has_run_out(self, seconds: float) -> bool:
        if seconds != self._seconds:
            self._seconds, self._since = seconds, time.monotonic()
            return False
        return time.monotonic() - self._since >= seconds

    def renew(self) -> None:
        self._seconds = None


def once_it_shows(look: Callable[[], _Answer], seconds: float) -> _Answer:
    """The first answer that is true, or else the last."""
    deadline, pause = time.monotonic() + seconds, 0.1
    while not (answer := look()) and (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(2 * pause, 1)
    return answer
