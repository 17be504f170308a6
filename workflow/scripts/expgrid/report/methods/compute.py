"""GPU- and CPU-hours, by stage and model of card."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.methods.document import Figures, Part
from expgrid.report.overview.usage import format_hours, spans
from expgrid.store import files

_HEADINGS = ["stage", "GPU", "attempts", "GPU-hours", "CPU-hours"]


class _Cost(NamedTuple):
    """Of one attempt."""

    stage: str
    card: str
    gpu_hours: float
    cpu_hours: float
    has_failed: bool


def compute(plan: Plan, units: Sequence[Unit]) -> Part:
    part = Part("Compute")
    # After `expgrid accept`, two units can have one execution.
    if costs := list(_costs(dict.fromkeys(unit.stored for unit in units if unit.stored))):
        method = (
            "Hours are each attempt's duration times the GPUs that it held, or the CPU cores that "
            "it asked for. Tasks that shared a card each count in full."
        )
        part.blocks += [method, _table(costs)]
    if failed := [cost for cost in costs if cost.has_failed]:
        gpu, cpu = _hours(failed)
        part.blocks.append(f"Of these, failed attempts took {gpu} GPU-hours and {cpu} CPU-hours.")
    if others := list(_costs(plan.unused())):
        lead = (
            "The results folder also holds work that this grid does not use, such as earlier tries:"
        )
        part.blocks += [lead, _table(others)]
    return part


def _costs(executions: Iterable[ExecutionState]) -> Iterator[_Cost]:
    for found in executions:
        if not (found.history and (record := found.execution.record())):
            continue
        # A running task may have begun another attempt since the plan was made.
        for attempt, span in zip(record["history"], spans(found), strict=False):
            is_on_record = "cpus" in attempt and bool(span.gpus) == bool(attempt.get("gpu_model"))
            asked = {} if is_on_record else _request(found)
            hosts, hours = len(attempt.get("hosts", ())) or 1, span.seconds / 3600
            gpus = span.gpus or asked.get("gpus", 0) * hosts  # some sites never name the devices
            cores = (attempt.get("cpus") or asked.get("cpus") or 1) * hosts
            guess = (
                f"{asked['gpu_type']} (as requested)" if asked.get("gpu_type") else "not recorded"
            )
            card = (attempt.get("gpu_model") or guess) if gpus else "none"
            yield _Cost(record["stage"], card, gpus * hours, cores * hours, span.state == "failed")


def _request(found: ExecutionState) -> dict[str, Any]:
    """That of its latest launch, for attempts whose record does not say."""
    with suppress(PermissionError):  # it is private where it holds a site's env
        return files.read_json(found.execution.file("task.json")) or {}
    return {}


def _table(costs: Sequence[_Cost]) -> Figures:
    groups: dict[str, dict[str, list[_Cost]]] = defaultdict(lambda: defaultdict(list))
    for cost in costs:
        groups[cost.stage][cost.card].append(cost)
    rows = [
        [stage, card, f"{len(own):,}", *_hours(own)]
        for stage, cards in groups.items()
        for card, own in sorted(cards.items())
    ]
    return Figures([_HEADINGS, *rows, ["total", "", f"{len(costs):,}", *_hours(costs)]], labels=2)


def _hours(costs: Sequence[_Cost]) -> tuple[str, str]:
    gpu, cpu = sum(cost.gpu_hours for cost in costs), sum(cost.cpu_hours for cost in costs)
    return format_hours(gpu), format_hours(cpu)
