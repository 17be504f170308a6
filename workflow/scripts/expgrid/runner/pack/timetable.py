"""Whether a pack has the time for a task."""

from __future__ import annotations

import math
import time
from collections import defaultdict

from expgrid.store.tickets import Need

# A task whose time is all of its pack's gets what a job of its own would have, but for moments.
_FRESH_SECONDS = 5
_LEAST_GRACES_IN_A_SLICE = 3
_LEAD_SECONDS = 1


class Timetable:
    def __init__(self, seconds_to_warning: float) -> None:
        """The pack's own warning is passed on to all its tasks."""
        self._began = time.monotonic()
        self._warning = self._began + seconds_to_warning
        self._longest: dict[str, float] = defaultdict(float)

    def has_time_for(self, need: Need) -> bool:
        until_warning = need.time - need.grace if need.time else self._longest[need.stage]
        if need.has_slices:
            until_warning = min(until_warning, _LEAST_GRACES_IN_A_SLICE * need.grace)
        return self._is_fresh() or time.monotonic() + until_warning < self._warning

    def deadline(self, need: Need) -> float:
        """When it counts as out of time. Others that the pack's end stops go on in another."""
        if need.has_slices or not self._is_fresh():
            return math.inf
        return self._warning + need.grace - _LEAD_SECONDS

    def note(self, need: Need, seconds: float) -> None:
        """Tasks that declare no time are expected to take as long as their like have."""
        self._longest[need.stage] = max(self._longest[need.stage], seconds)

    def _is_fresh(self) -> bool:
        return time.monotonic() - self._began < _FRESH_SECONDS
