"""When to say again what a task is waiting for."""

from __future__ import annotations

import math
import time

_EVERY_SECONDS = 600


class WaitNotice:
    def __init__(self) -> None:
        self._last, self._had_forecast = -math.inf, False

    def is_due(self, *, has_forecast: bool) -> bool:
        """Now and then, since a forecast changes by the minute; and at once for a first one."""
        if time.monotonic() - self._last < _EVERY_SECONDS and has_forecast <= self._had_forecast:
            return False
        self._last, self._had_forecast = time.monotonic(), has_forecast
        return True
