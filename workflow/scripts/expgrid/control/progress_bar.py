"""The line at the foot of the terminal during a launch."""

from __future__ import annotations

import io
import os
import time

from rich.console import Console
from rich.text import Text

from expgrid.control.progress import Progress
from expgrid.report.overview.forecast import Forecast, rough_duration
from expgrid.report.terminal import state_bar, state_tally

_NARROWEST, _WIDEST = 10, 30
_SECONDS_BETWEEN_FORECASTS = 2
_SECONDS_MORE_PER_UNIT = 0.001


class ProgressBar:
    def __init__(self, progress: Progress, *, has_colour: bool) -> None:
        self._progress = progress
        self._began = self._next_forecast = time.monotonic()
        self._time_left: Forecast | None = None
        self._console = Console(
            file=io.StringIO(),
            force_terminal=True,
            color_system="standard" if has_colour and not os.environ.get("NO_COLOR") else None,
        )

    def line(self, width: int) -> str:
        """Exactly as wide as the terminal, so that whatever a runner prints begins a new line."""
        progress, now = self._progress, time.monotonic()
        if now >= self._next_forecast:
            self._time_left = progress.time_left()
            pause = _SECONDS_BETWEEN_FORECASTS + _SECONDS_MORE_PER_UNIT * len(progress.units)
            self._next_forecast = now + pause
        counts = progress.counts.copy()
        facts = [Text(f"{counts['done']:,}/{progress.total:,} done")]
        if others := state_tally({s: n for s, n in counts.items() if s not in ("done", "waiting")}):
            facts.append(others)
        clock = f"; {rough_duration(now - self._began)}"
        words = Text(", ").join(facts) + clock
        words.append(f", {self._time_left} left" if self._time_left else "")
        bar_width = max(min(width - 70, _WIDEST), _NARROWEST)
        line = Text(" ").join([state_bar(counts, bar_width), words])
        line.truncate(width, overflow="ellipsis", pad=True)
        with self._console.capture() as captured:
            self._console.print(line, end="", soft_wrap=True)
        return captured.get()
