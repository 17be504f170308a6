"""The time left, estimated from how long similar tasks took."""

from __future__ import annotations

import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from expgrid.errors import abridge
from expgrid.plan.jobs import Job, Plan
from expgrid.report.overview.usage import format_hours, most_at_once, spans
from expgrid.store.formats import Record
from expgrid.units import count, format_duration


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
    finished: Mapping[Job, Cost], pending: Mapping[Job, float], at_once: int
) -> Forecast | None:
    """`pending` has the seconds already spent on each job, and lists it after those it needs."""
    alike: dict[tuple[str, ...], list[Cost]] = defaultdict(list)
    for job, cost in finished.items():
        for kind in _kinds(job):
            alike[kind].append(cost)
    typical = {kind: statistics.median_high(costs) for kind, costs in alike.items()}
    work = gpu_work = 0.0
    chain: dict[Job, float] = {}
    unseen: dict[str, None] = {}
    for job, spent in pending.items():
        left = 0.0
        if like := next((typical[kind] for kind in _kinds(job) if kind in typical), None):
            left = max(like.seconds - spent, 0)
            work, gpu_work = work + left, gpu_work + left * like.gpus
        else:
            unseen[job.task.stage.name] = None
        chain[job] = left + max((chain.get(need, 0) for need in job.needs), default=0)
    if not work:
        return None
    return Forecast(max(work / max(at_once, 1), *chain.values()), gpu_work / 3600, list(unseen))


def cost_of(job: Job) -> Cost:
    attempts = list(spans(job.stored))
    return Cost(sum(span.seconds for span in attempts), attempts[-1].gpus if attempts else 0)


def recorded_cost(record: Record) -> Cost:
    """For a record that a live launch has just read, so an open attempt is still going on."""
    history = record["history"]
    seconds = sum((attempt["ended"] or time.time()) - attempt["started"] for attempt in history)
    return Cost(max(seconds, 0), len(history[-1]["gpus"]) if history else 0)


def time_left_line(plan: Plan, jobs: Sequence[Job]) -> str | None:
    """None if nothing is left that can run."""
    pending = {j: cost_of(j).seconds for j in jobs if j.state not in ("done", "failed", "blocked")}
    if not pending:
        return None
    finished = {job: cost_of(job) for job in plan.jobs if job.state == "done"}
    at_once = sum(job.state == "running" for job in jobs) or max(
        most_at_once(span for job in finished for span in spans(job.stored)), 1
    )
    if (estimate := forecast(finished, pending, at_once)) is None:
        if {job.task.stage.name for job in pending} & {job.task.stage.name for job in finished}:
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


def _kinds(job: Job) -> Iterator[tuple[str, ...]]:
    """From the most alike to the least."""
    stage, run = job.task.stage.name, job.task.runs[0]
    yield stage, run.experiment, run.variant, "at", *run.axes.values()
    yield stage, run.experiment, run.variant
    yield stage, run.experiment
    yield (stage,)
