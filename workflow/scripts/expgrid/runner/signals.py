"""Sleep until a child ends, a signal arrives or some time has passed."""

from __future__ import annotations

import math
import os
import select
import signal
import time
from functools import cache

STOP_SIGNALS = ("TERM", "INT", "HUP", "USR1", "USR2")


class Signals:
    def __init__(self) -> None:
        self.is_stopping = False
        """Whether somebody, usually the scheduler, has asked the runner to stop."""
        self.continued_at = -math.inf
        """When CONT last came, which Slurm sends to a whole job before TERM."""
        self._reader, writer = _wakeup_pipe()
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, self._continue)
        # Having handlers also undoes nohup: the command could not trap an ignored signal.
        for name in STOP_SIGNALS:
            signal.signal(signal.Signals[f"SIG{name}"], self._stop)

    def sleep(self, seconds: float) -> None:
        if select.select([self._reader], [], [], max(seconds, 0))[0]:
            os.read(self._reader, 4096)

    def _stop(self, *_: object) -> None:
        self.is_stopping = True

    def _continue(self, *_: object) -> None:
        self.continued_at = time.monotonic()


def restore_defaults() -> None:
    for name in STOP_SIGNALS:
        signal.signal(signal.Signals[f"SIG{name}"], signal.SIG_DFL)


@cache
def _wakeup_pipe() -> tuple[int, int]:
    """One for all the tasks that this process sees through."""
    return os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
