"""A launch's own lines. Standard output belongs to --dag, so they go to standard error."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from expgrid.errors import UserError, describe
from expgrid.inert import inert

_ERASE_LINE = "\r\x1b[K"


class _StandardError:
    """Lines, above a foot that is drawn again and again."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._has_foot = False

    def say(self, message: str) -> None:
        with self._lock, suppress(OSError):  # the terminal may have hung up
            self.set_foot("")
            print(f"{inert(message)}\n", end="", file=sys.stderr, flush=True)

    def set_foot(self, line: str) -> None:
        with self._lock, suppress(OSError):
            if line or self._has_foot:
                print(f"\r{line}" if line else _ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._has_foot = bool(line)


_standard_error = _StandardError()
say, set_foot = _standard_error.say, _standard_error.set_foot


@contextmanager
def plain_errors() -> Iterator[None]:
    """SystemExit is the one exception that reaches the user with no traceback around it."""
    try:
        yield
    except (UserError, OSError) as error:
        say(describe(error))
        sys.exit(1)
