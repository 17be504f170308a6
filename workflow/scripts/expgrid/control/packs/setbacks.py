"""When to give up submitting packs for a queue, and which hosts the next one should keep off."""

from __future__ import annotations

import math
import os
import time

from expgrid.control.console import say
from expgrid.report.text import printable
from expgrid.store.execution import Execution
from expgrid.store.packs import Room
from expgrid.store.record_schema import Record

_MOST_FAILED_ROUNDS = 3
_REFUSAL_HOLDS_SECONDS = 60

Request = tuple[Room, tuple[str, ...]]
"""A pack's size, and the hosts that its tasks avoid."""


class Setbacks:
    def __init__(self) -> None:
        self.hosts: set[str] = set()
        """Where a pack has failed without running anything."""
        self._rounds, self._last_round = 0, -math.inf
        self._refusals: dict[Request, tuple[str, float]] = {}

    def refusal(self, request: Request) -> str | None:
        words, until = self._refusals.get(request, (None, 0))
        return words if time.monotonic() < until else None

    def task_is_done(self) -> None:
        self._rounds = 0

    def pack_failed(
        self, pack: Execution, record: Record | None, request: Request, made_at: float, host: str
    ) -> None:
        """Packs that were out together count once, so that each round learns from the last."""
        words = record["detail"] if record else "its folder is gone"
        if record and record["reason"] == "submit" and not (host or "refused_by" in record):
            return self._refuse(request, words)
        if (host := (record and record.get("refused_by")) or host) and host not in self.hosts:
            self.hosts.add(host)
            why = f"one failed there before it ran any task ({words})"
            say(printable(f"warning: avoiding the host {host} for later packs: {why}"))
        if made_at > self._last_round:
            self._rounds, self._last_round = self._rounds + 1, time.monotonic()
        if self._rounds >= _MOST_FAILED_ROUNDS:
            where = os.path.relpath(pack.path)
            self._refuse(request, f"its packs keep failing: {words}; their logs are as in {where}")
        return None

    def _refuse(self, request: Request, words: str) -> None:
        self._refusals[request] = words, time.monotonic() + _REFUSAL_HOLDS_SECONDS
