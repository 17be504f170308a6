"""The time left, estimated from how long similar tasks took."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from expgrid.errors import abridge
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count, format_duration
from expgrid.report.overview.usage import format_hours, most_at_once, spans
from expgrid.store.record_schema import Record


class Cost(NamedTuple):
    seconds: float
    gpus: int


class Forecast(NamedTuple):
    seconds: float
    gpu_hours: float
    unseen: list[str]
    """Stages that it leaves out, because none of their tasks has finished."""

    def __str__(self) -> str:
        return f"{'at least' if self.unseen else 'about'} {rough_duration(self.seconds)}"


def forecast(
    finished: Mapping[Unit, Cost], pending: Mapping[Unit, float], at_once: int
) -> Forecast | None:
    """`pending` has the seconds already spent on each unit, and lists it after those it needs."""
    alike: dict[tuple[str, ...], list[Cost]] = defaultdict(list)
    for unit, cost in finished.items():
        for kind in _kinds(unit):
            alike[kind].append(cost)
    typical = {kind: statistics.median_high(costs) for kind, costs in alike.items()}
    work = gpu_work = 0.0
    chain: dict[Unit, float] = {}
    unseen: dict[str, None] = {}
    for unit, spent in pending.items():
        left = 0.0
        if like := next((typical[kind] for kind in _kinds(unit) if kind in typical), None):
            left = max(like.seconds - spent, 0)
            work, gpu_work = work + left, gpu_work + left * like.gpus
        else:
            unseen[unit.task.stage.name] = None
        chain[unit] = left + max((chain.get(need, 0) for need in unit.needs), default=0)
    if not work:
        return None
    return Forecast(max(work / max(at_once, 1), *chain.values()), gpu_work / 3600, list(unseen))


def cost_of(unit: Unit) -> Cost:
    attempts = list(spans(unit.stored))
    return Cost(sum(span.seconds for span in attempts), attempts[-1].gpus if attempts else 0)


def recorded_cost(record: Record) -> Cost:
    """For a record that a live launch has just read, so an open attempt is still going on."""
    history = record["history"]
    seconds = sum((attempt["ended"] or time.time()) - attempt["started"] for attempt in history)
    gpus = len(history[-1]["gpus"]) * (len(history[-1].get("hosts", ())) or 1) if history else 0
    return Cost(max(seconds, 0), gpus)


def time_left_line(plan: Plan, units: Sequence[Unit]) -> str | None:
    """None if nothing is left that can run."""
    pending = {j: cost_of(j).seconds for j in units if j.state not in ("done", "failed", "blocked")}
    if not pending:
        return None
    finished = {unit: cost_of(unit) for unit in plan.units if unit.state == "done"}
    at_once = sum(unit.state == "running" for unit in units) or max(
        most_at_once(span for unit in finished for span in spans(unit.stored)), 1
    )
    if (estimate := forecast(finished, pending, at_once)) is None:
        if {unit.task.stage.name for unit in pending} & {unit.task.stage.name for unit in finished}:
            return "Time left: unknown; the last tasks have taken longer than those like them"
        return "Time left: no finished task to estimate it from"
    line = f"Time left: {estimate} with {count(at_once, 'task')} at a time"
    if estimate.gpu_hours:
        line += f", {format_hours(estimate.gpu_hours)} GPU-hours"
    return f"{line}; no {abridge(estimate.unseen)} has finished yet" if estimate.unseen else line


def rough_duration(seconds: float) -> str:
    if seconds >= 48 * 3600:
        return f"{seconds / 86400:.1f} days"
    step = 1 if seconds < 60 else 60 if seconds < 5 * 3600 else 3600
    return format_duration(max(round(seconds / step), 1) * step)


def _kinds(unit: Unit) -> Iterator[tuple[str, ...]]:
    """From the most alike to the least."""
    stage, run = unit.task.stage.name, unit.task.runs[0]
    yield stage, run.experiment, run.variant, "at", *run.axes.values()
    yield stage, run.experiment, run.variant
    yield stage, run.experiment
    yield (stage,)
