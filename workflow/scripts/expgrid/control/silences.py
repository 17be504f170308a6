"""Jobs that a scheduler goes on listing as running, although no runner is at work in them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from expgrid.store.execution import Execution
from expgrid.store.patience import Patience

LOOK_SECONDS = 120
"""Longer than it takes a runner to count as silent, and rare enough for any file server."""


@dataclass
class _Watch:
    until_next_look: Patience = field(default_factory=Patience)
    was_silent: bool = False


class Silences:
    def __init__(self) -> None:
        self._watches: dict[str, _Watch] = defaultdict(_Watch)

    def is_deserted(self, execution: Execution) -> bool:
        """At two looks in a row, since a scheduler takes a while to learn of a job's end."""
        watch = self._watches[execution.key]
        if not watch.until_next_look.has_run_out(LOOK_SECONDS):
            return False
        watch.until_next_look.renew()
        record, was_silent = execution.record(), watch.was_silent
        is_running = record is not None and record["state"] == "running"
        watch.was_silent = is_running and execution.presence(record) != "alive"
        return was_silent and watch.was_silent

    def forget(self, execution: Execution) -> None:
        self._watches.pop(execution.key, None)
