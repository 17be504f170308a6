"""Each GPU and who holds it, for people and for scripts."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from expgrid.gpus.choice import Claim, Policy, Request, obstacle
from expgrid.gpus.forecast import roughly, seconds_held
from expgrid.gpus.probe import Gpu

Row = dict[str, Any]
_LONGEST_NAME = 48


class HostView(NamedTuple):
    name: str
    allowed: list[str] | None
    policy: Policy
    gpus: Sequence[Gpu] = ()
    claims: Mapping[str, list[Claim]] = {}
    fault: str | None = None


def rows(view: HostView) -> Iterator[Row]:
    if view.fault:
        unknown = dict.fromkeys(("gpu", "name", "used_mib", "total_mib", "seconds_left"))
        nobody: Row = {"tasks": [], "processes": []}
        yield {"host": view.name, "state": "unknown", "detail": view.fault} | unknown | nobody
    for gpu in view.gpus:
        claims = view.claims.get(gpu.uuid, [])
        why = obstacle(gpu, claims, Request(1, None, None), view.policy)
        is_held = claims or gpu.processes or gpu.used is not None
        state = "free" if why is None else "busy" if is_held else "unknown"
        yield {
            "host": view.name,
            "gpu": gpu.number,
            "state": state if gpu.is_among(view.allowed) and not gpu.is_split else "not allowed",
            "detail": why or "",
            "name": gpu.name,
            "used_mib": gpu.used,
            "total_mib": gpu.total,
            "tasks": [claim.label for claim in claims],
            "processes": [
                {
                    "pid": process.pid,
                    "user": process.user or None,
                    "name": process.name,
                    "used_mib": process.mem,
                    "task": next((c.label for c in claims if c.owns(process.pid or 0)), None),
                }
                for process in gpu.processes
            ],
            "seconds_left": None if (left := seconds_held(gpu, claims)) is None else round(left),
        }


def lines(found: Sequence[Row]) -> Iterator[str]:
    table = [["HOST", "GPU", "MODEL", "MEMORY", "STATE", "FREE IN", "HELD BY"]]
    for row in found:
        if row["gpu"] is None:
            table.append([row["host"], "", "", "", row["state"], "", row["detail"]])
            continue
        memory = f"{_gib(row['used_mib'])} / {_gib(row['total_mib'])}G"
        left = "" if row["seconds_left"] is None else roughly(row["seconds_left"])
        holders = ", ".join(_holders(row)) or row["detail"]
        table.append(
            [row["host"], str(row["gpu"]), row["name"], memory, row["state"], left, holders]
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for cells in table:
        line = "  ".join(map(str.ljust, cells, widths)).rstrip()
        yield "".join(filter(str.isprintable, line))  # titles are other people's text


def _holders(row: Row) -> Iterator[str]:
    for task in row["tasks"]:
        user = next((p["user"] for p in row["processes"] if p["task"] == task), None)
        yield f"{user}: task {task}" if user else f"task {task}"
    for process in row["processes"]:
        if process["task"] is None:
            name = process["name"]
            name = name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"
            yield f"{process['user'] or '?'}: {name} (pid {process['pid'] or '?'})"


def _gib(mib: int | None) -> str:
    return "?" if mib is None else f"{mib / 1024:.1f}"
