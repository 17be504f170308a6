"""A runner's hold on a folder: it takes the lease, and shows life whenever it waits."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from expgrid.errors import UserError, describe
from expgrid.inert import inert
from expgrid.runner.signals import Signals
from expgrid.store import files
from expgrid.store.lease import BEAT_SECONDS, Holder, Lease
from expgrid.store.patience import OUTAGE_SECONDS, Patience
from expgrid.store.record_schema import Submission

_LONGEST_SLEEP_SECONDS = 0.5
_WAIT_FOR_ROOM_SECONDS = 60

_Answer = TypeVar("_Answer")


class LeaseKeeper:
    def __init__(
        self, lease: Lease, label: str, token: str | None, beat_seconds: float = BEAT_SECONDS
    ) -> None:
        """`token` names the submission, where a scheduler started us."""
        self._lease, self._label, self._token = lease, label, token
        self._signals = Signals()
        self._beat_seconds = beat_seconds
        self._next_beat = time.monotonic() + beat_seconds

    @property
    def is_stopping(self) -> bool:
        return self._signals.is_stopping

    def is_about_to_be_stopped(self) -> bool:
        """Waits to find out, if CONT has just come. That may also end a mere suspension."""
        self.wait_while(lambda: not self.is_stopping, self._signals.seconds_until_stop())
        return self.is_stopping

    def begin(self, submission: Submission | None) -> Holder | None:
        """Returns the last holder, or None if the work is not ours."""
        if self._token != (submission and submission["token"]):
            return None  # a stray job, whose submission has been replaced
        holder = self._lease.holder()
        # A scheduler that starts the same job again has given up on its first node.
        is_restart = self._token is not None and holder.token == self._token
        is_free = is_restart or holder.presence() == "gone"
        return holder if is_free and self._lease.take_from(holder, self._token) else None

    def end(self) -> None:
        self._lease.release()

    def beat(self) -> bool:
        """False while the folder cannot be reached."""
        self._next_beat = time.monotonic() + self._beat_seconds
        if (standing := self._lease.beat()) == "lost":
            problem = "its folder is gone, or another runner has taken it over"
            raise UserError(f"{self._label}: {problem}; stopping")
        return standing == "held"

    def await_folder(self) -> None:
        while not self.beat():
            self._signals.sleep(_LONGEST_SLEEP_SECONDS)

    def outlast(self, action: Callable[[], _Answer]) -> _Answer:
        """Do it once the folder can be reached, and again for as long as the disk may recover."""
        patience, said = Patience(), ""
        while True:
            self.await_folder()
            try:
                return action()
            except OSError as error:
                is_full = error.errno in files.NO_ROOM
                longest = _WAIT_FOR_ROOM_SECONDS if is_full else OUTAGE_SECONDS
                if patience.has_run_out(longest) or not self._may_recover(error):
                    raise
                if said != describe(error):
                    self.say(f"{(said := describe(error))}; trying again")
            self._signals.sleep(_LONGEST_SLEEP_SECONDS)

    def _may_recover(self, error: OSError) -> bool:
        return error.errno in (*files.NO_ROOM, *files.PASSING_FAULTS) or not self.beat()

    def sleep(self, seconds: float = _LONGEST_SLEEP_SECONDS) -> None:
        """It may end early, so call it in a loop."""
        self._signals.sleep(min(seconds, _LONGEST_SLEEP_SECONDS))
        if time.monotonic() >= self._next_beat:
            self.beat()

    def wait_while(self, condition: Callable[[], bool], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while condition() and (left := deadline - time.monotonic()) > 0:
            self.sleep(min(left, 0.1))

    def say(self, message: str) -> None:
        with suppress(OSError):  # nobody may be listening any more
            os.write(2, os.fsencode(inert(f"{self._label}: {message}\n")))
