"""Whether a pack has the time for a task."""

from __future__ import annotations

import math
import time
from collections import defaultdict

from expgrid.store.tickets import Need

# The first tasks may ask for all of the pack's time, as they would of a job of their own.
_FRESH_SECONDS = 5
_LEAST_GRACES_IN_A_SLICE = 3
_LEAD_SECONDS = 1


class Timetable:
    def __init__(self, seconds_to_warning: float) -> None:
        """The pack's own warning is passed on to all its tasks."""
        self._fresh_until = time.monotonic() + _FRESH_SECONDS
        self._warning = time.monotonic() + seconds_to_warning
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
        self._fresh_until = -math.inf

    def _is_fresh(self) -> bool:
        return time.monotonic() < self._fresh_until
