"""When a GPU should come free, from RTPT process titles and our own tasks' time limits."""

from __future__ import annotations

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from expgrid.gpus.choice import Claim, Policy, Request, obstacle, suitable
from expgrid.gpus.probe import Gpu
from expgrid.quantities import format_duration

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}


class Shortage(NamedTuple):
    text: str
    """What a task waits for, and why."""
    has_forecast: bool = False


def announced_seconds(title: str) -> int | None:
    """The remaining time in a title such as @AB_name#0d:14h:50m:58s, if it has one."""
    if not (found := re.fullmatch(r"@.*#(\d{1,6}[dhms](?::\d{1,6}[dhms]?){0,3})", title.strip())):
        return None
    total, units = 0, "dhms"
    for number, unit in re.findall(r"(\d+)([dhms]?)", found[1]):
        unit = unit or units[:1]  # the oldest format labels only the days
        if not unit or unit not in units:
            return None
        total += int(number) * _SECONDS[unit]
        units = units.partition(unit)[2]
    return total


def seconds_held(gpu: Gpu, claims: Sequence[Claim]) -> float | None:
    """Until its last holder should leave. None if one of them does not say, or none is seen."""
    times: list[float | None] = []
    for claim in claims:
        titles = (announced_seconds(p.name) for p in gpu.processes if p.pid and claim.owns(p.pid))
        announced = max((seconds for seconds in titles if seconds is not None), default=None)
        limit = None if claim.until is None else max(claim.until - time.time(), 0)
        times.append(min((t for t in (announced, limit) if t is not None), default=None))
    for process in gpu.processes:
        if not (process.pid and any(claim.owns(process.pid) for claim in claims)):
            times.append(announced_seconds(process.name))
    return None if None in times else max((t for t in times if t is not None), default=None)


def seconds_to_wait(
    gpus: Sequence[Gpu], claims: Mapping[str, list[Claim]], request: Request, policy: Policy
) -> float | None:
    """Until enough of one host's GPUs should be free for the request, if that can be told."""
    waits = []
    for gpu in suitable(gpus, request):
        held = claims.get(gpu.uuid, [])
        if not obstacle(gpu, held, request, policy):
            waits.append(0.0)
        elif (seconds := seconds_held(gpu, held)) is not None:
            waits.append(seconds)
    return sorted(waits)[request.gpus - 1] if len(waits) >= request.gpus else None


def outlook(waits: Iterable[float | None]) -> str:
    """The end of a sentence about waiting, from each host's `seconds_to_wait`."""
    if (soonest := min((wait for wait in waits if wait is not None), default=None)) is None:
        return ""
    return f"; the next should be free in {roughly(soonest)}"


def roughly(seconds: float) -> str:
    return "under a minute" if seconds < 60 else format_duration(60 * round(seconds / 60))
