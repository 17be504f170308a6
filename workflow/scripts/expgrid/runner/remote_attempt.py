"""An attempt that runs on another machine, keeps its own time, and outlives its runner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

from expgrid.gpus.forecast import Shortage
from expgrid.store.record_schema import Outcome, Usage

Wait = Callable[[Shortage | str, float], bool]
"""Report why we wait and sleep for at most so many seconds. False if we should give up."""


class Ending(NamedTuple):
    code: int | None = None
    """The command's exit status, if it ended before any warning."""
    outcome: Outcome | None = None
    """With no code: why it ended. None if that was because we stopped it."""
    detail: str = ""
    seconds: float | None = None
    """How long it ran."""
    kernel_killed: bool = False
    used: Usage | None = None


class RemoteAttempt(ABC):
    leader = None
    """It has no process on this machine."""

    @abstractmethod
    def proceed(self) -> None:
        """Start it, now that the record names it. May raise NotStarted."""

    @abstractmethod
    def has_ended(self) -> bool:
        """Silence is never an ending. Does not block."""

    @abstractmethod
    def stop(self, *, at_once: bool) -> None:
        """Warn it, and kill it after its grace. Called again and again until it has ended."""

    @abstractmethod
    def collect(self, wait: Wait) -> Ending:
        """Returns once all that it wrote is in the execution's folder."""
