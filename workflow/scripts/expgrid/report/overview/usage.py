"""When commands ran, and the GPU-hours that they used."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from expgrid.plan.inventory import ExecutionState, State
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.store import packs

_NOT_FAILURES = ("done", "preempted", "timeout", "missing-output")  # a slice ends like this too


class Span(NamedTuple):
    """One attempt."""

    start: float
    end: float
    gpus: int
    state: State
    """Done, running or failed."""

    @property
    def seconds(self) -> float:
        return self.end - self.start


def spans(stored: ExecutionState | None) -> Iterator[Span]:
    if stored is None:
        return
    for attempt in (history := stored.history):
        end = attempt.ended
        state: State = "done" if attempt.outcome in _NOT_FAILURES else "failed"
        if attempt is history[-1] and stored.state == "failed":
            state = "failed"
        if end is None and stored.state == "running":
            end, state = time.time(), "running"
        elif end is None:  # it counts until its last sign of life, not until today
            end = stored.execution.lease().holder().beat
            state = "running" if stored.is_live else state
        gpus = len(attempt.gpus) * (len(attempt.hosts) or 1)
        yield Span(attempt.started, max(end, attempt.started), gpus, state)


def gpu_hours(attempts: Iterable[Span]) -> float:
    return sum(span.gpus * span.seconds for span in attempts) / 3600


def whole_usage_line(plan: Plan) -> str:
    """With what no task of the grid has used."""
    idle = sum(map(packs.idle_gpu_seconds, packs.all_packs(str(plan.grid.results))))
    return usage_line(plan.units, plan.unused(), idle / 3600)


def usage_line(
    units: Iterable[Unit], unused: Iterable[ExecutionState] = (), idle: float = 0
) -> str:
    with_gpus = {unit: None for unit in units for attempt in unit.history if attempt.gpus}
    current = [span for unit in with_gpus for span in spans(unit.stored)]
    old = gpu_hours(span for found in unused for span in spans(found))
    parts = {
        "in attempts that failed": gpu_hours(s for s in current if s.state == "failed"),
        "on results that this grid does not use": old,
        "idle in packs": idle,
    }
    asides = ", ".join(f"{format_hours(hours)} {what}" for what, hours in parts.items() if hours)
    total = format_hours(gpu_hours(current) + old + idle)
    return f"GPU-hours used: {total} ({asides})" if asides else f"GPU-hours used: {total}"


def format_hours(hours: float) -> str:
    if 0 < hours < 0.001:
        return "under 0.001"
    return f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}" if hours >= 1 else f"{hours:.2g}"


def most_at_once(attempts: Iterable[Span]) -> int:
    running = most = 0
    for _, change in sorted(e for span in attempts for e in ((span.start, 1), (span.end, -1))):
        running += change
        most = max(most, running)
    return most
