"""What an attempt on several hosts used: each agent leaves its figures for the runner to join."""

from __future__ import annotations

from contextlib import suppress

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Usage


def leave(execution: Execution, attempt: int, rank: int, used: Usage) -> None:
    with suppress(OSError):
        files.write_json(_path(execution, attempt, rank), used)


def collect(execution: Execution, attempt: int, hosts: int) -> Usage:
    parts: list[Usage] = []
    for rank in range(hosts):
        with suppress(OSError):
            if part := files.read_json(_path(execution, attempt, rank)):
                parts.append(part)
        files.discard(_path(execution, attempt, rank))
    return _joined(parts, hosts) if parts else {}


def _joined(parts: list[Usage], hosts: int) -> Usage:
    """Memory is that of the host that needed most, since each is asked for the same."""
    used: Usage = {}
    if measured := [part for part in parts if "mem" in part]:
        used["mem"] = max(part["mem"] for part in measured)
        used["cpu_seconds"] = round(sum(part["cpu_seconds"] for part in measured), 3)
    if len(measured) < hosts or any(part.get("is_partial") for part in parts):
        used["is_partial"] = True
    fullest = max(parts, key=lambda part: part.get("gpu_mem", 0))
    if "gpu_mem" in fullest:
        used["gpu_mem"] = fullest["gpu_mem"]
    if "gpu_capacity" in fullest:
        used["gpu_capacity"] = fullest["gpu_capacity"]
    if len(percents := [part["gpu_percent"] for part in parts if "gpu_percent" in part]) == hosts:
        used["gpu_percent"] = round(sum(percents) / hosts)
    if idle := sum(part.get("idle_gpus", 0) for part in parts):
        used["idle_gpus"] = idle
    if any("gpu_samples" in part for part in parts):
        used["gpu_samples"] = min(part.get("gpu_samples", 0) for part in parts)
    return used


def _path(execution: Execution, attempt: int, rank: int) -> str:
    return execution.file(f".used.{attempt}.{rank}.json")
