"""The geometry of the chart of GPUs in use over time."""

from __future__ import annotations

import math
import time
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from expgrid.plan.inventory import State
from expgrid.report.overview.forecast import rough_duration
from expgrid.report.overview.usage import Span

BINS = 300
_LAYERS: tuple[State, ...] = ("done", "running", "failed")
_TICKS = 5


class Timeline(NamedTuple):
    unit: str
    bins: int
    top: int
    outlines: dict[State, str]
    """Of each layer on those below it, as an SVG path in bins and units. The highest first."""
    ticks: list[str]
    """The times at equal steps from the left edge to the right."""
    cuts: list[tuple[float, str]]
    """The bin and the length of each idle period that is left out."""


class _Clock:
    """Seconds since the first start, not counting the long pauses between launches."""

    def __init__(self, spans: Sequence[Span]) -> None:
        longest_pause = max(max(span.seconds for span in spans), 60)
        self.periods: list[list[float]] = []
        for span in sorted(spans):
            if self.periods and span.start - self.periods[-1][1] <= longest_pause:
                self.periods[-1][1] = max(self.periods[-1][1], span.end)
            else:
                self.periods.append([span.start, span.end])
        self._starts = [start for start, _ in self.periods]
        *self.offsets, self.total = accumulate((b - a for a, b in self.periods), initial=0.0)

    def bin(self, moment: float) -> float:
        period = bisect_right(self._starts, moment) - 1
        return (self.offsets[period] + moment - self._starts[period]) / self.total * BINS

    def moment(self, seconds: float) -> float:
        period = bisect_right(self.offsets, seconds) - 1
        return self._starts[period] + seconds - self.offsets[period]


def timeline(attempts: Sequence[Span]) -> Timeline | None:
    """Of GPUs, or of tasks if none has used a GPU."""
    attempts = [span for span in attempts if span.seconds > 0]
    if not (spans := [s for s in attempts if s.gpus] or [s._replace(gpus=1) for s in attempts]):
        return None
    clock = _Clock(spans)
    stacked, outlines = [0.0] * BINS, {}
    for state in _LAYERS:
        if own := [span for span in spans if span.state == state]:
            stacked = [a + b for a, b in zip(stacked, _mean_use(own, clock), strict=True)]
            steps = "".join(f"V{height:.3g}h1" for height in stacked)
            outlines[state] = f"M0,0{steps}V0z"
    form = "%b %d %H:%M:%S" if clock.total < 1800 else "%b %d %H:%M"
    moments = (clock.moment(clock.total * i / (_TICKS - 1)) for i in range(_TICKS))
    pauses = zip(clock.periods, clock.periods[1:], strict=False)
    return Timeline(
        unit="GPUs in use" if any(span.gpus for span in attempts) else "Tasks running",
        bins=BINS,
        top=max(math.ceil(max(stacked) - 1e-3), 1),
        outlines=dict(reversed(outlines.items())),
        ticks=[time.strftime(form, time.localtime(moment)) for moment in moments],
        cuts=[(round(clock.bin(b[0]), 1), rough_duration(b[0] - a[1])) for a, b in pauses],
    )


def _mean_use(spans: Sequence[Span], clock: _Clock) -> list[float]:
    """In each bin. A start or an end counts in part in its own bin, and in full from the next."""
    changes = [0.0] * (BINS + 2)
    for span in spans:
        for moment, change in ((span.start, span.gpus), (span.end, -span.gpus)):
            index, within = divmod(clock.bin(moment), 1)
            changes[int(index)] += change * (1 - within)
            changes[int(index) + 1] += change * within
    return [max(round(use, 6), 0) for use in accumulate(changes[:BINS])]
