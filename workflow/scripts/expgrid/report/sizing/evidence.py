"""What the records show of the needs of tasks that ask for the same."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from expgrid.errors import UserError
from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.store.record_schema import Outcome, Usage

_SAMPLES_FOR_A_PEAK = 3
_SAMPLES_FOR_IDLENESS = 10  # a minute, nearly: by then a trainer has loaded its libraries


class Attempt(msgspec.Struct):
    """The fields mean what those of `store.record_schema.Attempt` do."""

    started: float
    ended: float | None
    outcome: Outcome | None
    gpus: tuple[str, ...]
    mem: int | None = None
    continues: bool = False
    hosts: tuple[str, ...] = ()
    used: Usage = {}
    waited: float | None = None
    pack: str | None = None

    @property
    def seconds(self) -> float:
        return max((self.ended or time.time()) - self.started, 0)

    @property
    def nodes(self) -> int:
        return len(self.hosts) or 1


class Asked(NamedTuple):
    stage: str
    mem: int | None
    time: float | None
    nodes: int
    cpus: int | None
    gpus: int
    gpu_mem: int | None
    slices: int
    grace: float | None
    runs_until_stopped: bool
    """As a worker or with `on_timeout: done`, so that its length tells of no need."""


@dataclass
class Need:
    """Of one resource."""

    enough: list[float] = field(default_factory=list)
    """For each task that was measured to its end, what it used."""
    at_least: float = 0
    """The most that any other attempt used, or had when it ran out."""
    starved: int = 0
    """The tasks that ran out of it, and have not finished since."""

    @property
    def most(self) -> float:
        return max([self.at_least, *self.enough])

    def add(self, used: float, *, is_enough: bool = False) -> None:
        if is_enough:
            self.enough.append(used)
        else:
            self.at_least = max(self.at_least, used)


class Idle(NamedTuple):
    task: str
    held: int
    unused: int
    gpu_hours: float


class Group:
    """The tasks of a stage that ask for the same."""

    def __init__(self, asked: Asked, units: list[Unit], *, is_whole_stage: bool) -> None:
        self.asked, self.units, self.is_whole_stage = asked, units, is_whole_stage
        self.mem, self.time, self.gpu_mem = Need(), Need(), Need()
        self.attempts: list[Attempt] = []
        self.idle: list[Idle] = []
        for unit in units:
            if attempts := _attempts(unit):
                self.attempts += attempts
                self._add_mem(attempts, is_done=unit.state == "done")
                self._add_time(attempts, unit)
                self._add_gpu_mem(attempts, is_done=unit.state == "done")
                self._add_idleness(attempts, unit)

    def mean_cores(self) -> float | None:
        """On each host, as they are asked for."""
        known = [a for a in self.attempts if "cpu_seconds" in a.used and _is_whole(a.used)]
        return _ratio(sum(a.used["cpu_seconds"] / a.nodes for a in known), known)

    def mean_gpu_percent(self) -> float | None:
        known = [a for a in self.attempts if "gpu_percent" in a.used]
        return _ratio(sum(a.used["gpu_percent"] * a.seconds for a in known), known)

    def smallest_card(self) -> int | None:
        return min(filter(None, (a.used.get("gpu_capacity") for a in self.attempts)), default=None)

    def waits(self) -> list[float]:
        return [a.waited for a in self.attempts if a.waited is not None]

    def _add_mem(self, attempts: list[Attempt], *, is_done: bool) -> None:
        if peak := max(a.used.get("mem", 0) for a in attempts):
            is_seen = _is_seen(attempts, lambda used: "mem" in used)
            self.mem.add(peak, is_enough=is_done and is_seen)
        if deaths := [a for a in attempts if a.outcome == "oom"]:
            self.mem.add(max(a.mem or 0 for a in deaths))
            self.mem.starved += not is_done

    def _add_time(self, attempts: list[Attempt], unit: Unit) -> None:
        """An attempt that found files in its folder may build on the work of earlier ones."""
        total = 0.0
        for attempt in attempts:
            total = attempt.seconds + (total if attempt.continues else 0)
            self.time.add(total, is_enough=attempt is attempts[-1] and unit.state == "done")
        if self.asked.slices > 1:
            self.time.starved += unit.reason == "timeout"
        elif unit.state != "done":
            self.time.starved += any(a.outcome == "timeout" for a in attempts)

    def _add_gpu_mem(self, attempts: list[Attempt], *, is_done: bool) -> None:
        if peak := max(a.used.get("gpu_mem", 0) for a in attempts):
            self.gpu_mem.add(peak, is_enough=is_done and _is_seen(attempts, _shows_gpu_peak))
        # No sample sees the request that failed, and a neighbour on the card may be the cause.
        self.gpu_mem.starved += any(a.outcome == "gpu-oom" for a in attempts)

    def _add_idleness(self, attempts: list[Attempt], unit: Unit) -> None:
        """One that crashed may not have come to its GPUs, and any unseen may have used them."""
        if attempts[-1].outcome not in ("done", "timeout"):
            return
        unused = min(a.used.get("idle_gpus", 0) if _is_whole(a.used) else 0 for a in attempts)
        if unused and attempts[-1].used.get("gpu_samples", 0) >= _SAMPLES_FOR_IDLENESS:
            hours = unused * sum(a.seconds for a in attempts) / 3600
            held = len(attempts[-1].gpus) * attempts[-1].nodes
            self.idle.append(Idle(str(unit), held, unused, hours))


def groups_of(
    plan: Plan, tasks: Sequence[Task], resources: Callable[[Task], Resources]
) -> list[Group]:
    units: dict[Asked, dict[Unit, None]] = {}
    for task in tasks:
        units.setdefault(_asked(task, resources(task)), {})[plan.unit(task)] = None
    by_stage: dict[str, set[Unit]] = {}
    for task in plan.grid.tasks:
        by_stage.setdefault(task.stage.name, set()).add(plan.unit(task))
    stages, order = [asked.stage for asked in units], list(by_stage)
    return [
        Group(
            asked,
            list(own),
            is_whole_stage=stages.count(asked.stage) == 1
            and len(own) == len(by_stage[asked.stage]),
        )
        for asked, own in sorted(units.items(), key=lambda item: order.index(item[0].stage))
    ]


def _asked(task: Task, resources: Resources) -> Asked:
    settings = task.stage.settings
    return Asked(
        task.stage.name,
        resources.mem,
        resources.time,
        resources.nodes,
        resources.cpus,
        resources.gpus,
        resources.gpu_mem,
        settings.slices,
        settings.grace,
        runs_until_stopped=settings.on_timeout == "done" or settings.during is not None,
    )


def _attempts(unit: Unit) -> list[Attempt]:
    """From the record, since a plan keeps no figures."""
    if not (unit.history and (record := unit.execution.record())):
        return []
    try:
        attempts = msgspec.convert(record["history"], list[Attempt])
    except msgspec.ValidationError as error:
        where = unit.execution.file("record.json")
        raise UserError(f"{where}: in its history, {error}; mend or remove that field") from None
    return [a for a in attempts if a.ended or unit.state == "running"]


def _is_seen(attempts: list[Attempt], has_figure: Callable[[Usage], bool]) -> bool:
    """Its end, and most of its work: a last attempt may do no more than load a checkpoint."""
    seen = [a for a in attempts if has_figure(a.used) and _is_whole(a.used)]
    if not seen or seen[-1] is not attempts[-1]:
        return False
    is_most = 2 * sum(a.seconds for a in seen) >= sum(a.seconds for a in attempts)
    return is_most or not attempts[-1].continues


def _shows_gpu_peak(used: Usage) -> bool:
    return "gpu_mem" in used and used.get("gpu_samples", 0) >= _SAMPLES_FOR_A_PEAK


def _is_whole(used: Usage) -> bool:
    return not used.get("is_partial")


def _ratio(amount: float, attempts: Iterable[Attempt]) -> float | None:
    seconds = sum(attempt.seconds for attempt in attempts)
    return amount / seconds if seconds else None
