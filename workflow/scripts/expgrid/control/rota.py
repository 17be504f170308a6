"""Takes turns through many things at a steady rate, so that the cost does not grow with them."""

from __future__ import annotations

import time
from itertools import islice

_LONGEST_CATCH_UP_SECONDS = 0.5


class Rota:
    def __init__(self, turns_per_second: float) -> None:
        self._rate = turns_per_second
        self._keys: dict[str, None] = {}
        """Who has waited longest comes first."""
        self._credit, self._counted_at = 0.0, time.monotonic()

    def add(self, key: str) -> None:
        self._keys.setdefault(key)

    def discard(self, key: str) -> None:
        self._keys.pop(key, None)

    def due(self) -> list[str]:
        now = time.monotonic()
        self._credit += self._rate * min(now - self._counted_at, _LONGEST_CATCH_UP_SECONDS)
        turns, self._credit, self._counted_at = int(self._credit), self._credit % 1, now
        keys = list(islice(self._keys, turns))
        for key in keys:
            self._keys[key] = self._keys.pop(key)
        return keys
