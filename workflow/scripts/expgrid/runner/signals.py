"""Sleep until a child ends, a signal arrives or some time has passed."""

from __future__ import annotations

import math
import os
import select
import signal
import time

STOP_SIGNALS = ("TERM", "INT", "HUP", "USR1", "USR2")
_STOP_FOLLOWS_SECONDS = 5


class Signals:
    def __init__(self) -> None:
        self.is_stopping = False
        """Whether somebody, usually the scheduler, has asked the runner to stop."""
        self._continued_at = -math.inf
        self._reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGCONT, self._continue)
        # Having handlers also undoes nohup: the command could not trap an ignored signal.
        for name in STOP_SIGNALS:
            signal.signal(signal.Signals[f"SIG{name}"], self._stop)

    def sleep(self, seconds: float) -> None:
        if select.select([self._reader], [], [], max(seconds, 0))[0]:
            os.read(self._reader, 4096)

    def seconds_until_stop(self) -> float:
        """For how long a stop is still to be expected. Slurm sends a whole job CONT before TERM."""
        return self._continued_at + _STOP_FOLLOWS_SECONDS - time.monotonic()

    def _stop(self, *_: object) -> None:
        self.is_stopping = True

    def _continue(self, *_: object) -> None:
        self._continued_at = time.monotonic()
