"""The oarsub line for a task."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from expgrid.backends.oar.node import CHECKPOINT_SIGNAL, resubmits_itself
from expgrid.backends.requests import Allocation
from expgrid.store.execution import ENVIRONMENT_FILE, RUNNER_LOG
from expgrid.store.record_schema import TaskFile

# Leaves a very short task the time to start, and its job the minute that resubmission takes.
_SHORTEST_WALLTIME_SECONDS = 120
# Between the end of the command's grace and OAR's kill, for the runner to write its record.
_RECORD_SECONDS = 5
_LONGEST_NAME = 100
_HOSTS = r"\b(?:nodes|host|network_address)\s*"


class Placement(NamedTuple):
    is_besteffort: bool = False
    hosts: tuple[str, ...] = ()
    """Empty for anywhere."""


def oarsub_line(allocation: Allocation, placement: Placement, *, allows_colon: bool) -> list[str]:
    task, folder, settings = allocation.task, allocation.execution.path, allocation.task["settings"]
    types = [*settings["types"], *(["besteffort"] if placement.is_besteffort else [])]
    if placement.is_besteffort or resubmits_itself(task):
        types.append("idempotent")
    is_redirected = placement.is_besteffort and settings["queue"] == settings["long_queue"]
    # OAR pastes the folder into Perl and shell text. The environment file finds the log anyway.
    is_plain = re.fullmatch(r"[\w /.,:=+@-]+", folder, re.ASCII)
    options = {
        "name": job_name(task["label"], allows_colon=allows_colon),
        "resource": _resources(task),
        "property": _conditions(allocation, placement.hosts),
        "queue": None if is_redirected else settings["queue"],
        "project": settings["project"],
        "checkpoint": math.ceil(task["grace"]) + _RECORD_SECONDS,
        "signal": CHECKPOINT_SIGNAL.value,
        "directory": folder if is_plain else "/",
        **dict.fromkeys(("stdout", "stderr"), RUNNER_LOG if is_plain else "/dev/null"),
    }
    command = ["bash", allocation.execution.file(ENVIRONMENT_FILE), *allocation.command]
    return [
        "oarsub",
        *(f"--{name}={value}" for name, value in options.items() if value),
        *(f"--type={name}" for name in dict.fromkeys(types)),
        *settings["extra"],
        f"exec {shlex.join(command)}",  # exec, because OAR signals only the process it started
    ]


def job_name(label: str, *, allows_colon: bool) -> str:
    stage, _, name = label.partition("/")
    safe = (re.sub(r"[^\w.-]", "_", part, flags=re.ASCII) for part in (stage, name))
    return (":" if allows_colon else ".").join(safe)[:_LONGEST_NAME]


def walltime(task: TaskFile) -> int | None:
    return max(math.ceil(task["time"]), _SHORTEST_WALLTIME_SECONDS) if task["time"] else None


def sql_list(texts: Iterable[str]) -> str:
    return ", ".join("'" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in texts)


def among_hosts(hosts: Iterable[str]) -> str:
    return f"network_address IN ({sql_list(hosts)})"


def _resources(task: TaskFile) -> str:
    template = task["settings"]["gpu_request" if task["gpus"] else "cpu_request"]
    request = _fill(template, task, None) or ""
    parts = re.fullmatch(r"\s*(\{.*\})?\s*/?([^{}+]*)", request)
    # Left to itself, OAR may take two GPUs from two hosts.
    is_divisible = task["gpus"] > 1 or ("{cpus}" in template and (task["cpus"] or 1) > 1)
    nodes = task.get("nodes", 1)
    if parts and (is_divisible or nodes > 1) and not re.search(rf"{_HOSTS}=", parts[2]):
        request = f"{parts[1] or ''}/nodes={nodes}/{parts[2]}"
    elif nodes > 1:  # where this finds nothing, the runner refuses a job that has too few
        request = re.sub(rf"({_HOSTS}=\s*)1\b", rf"\g<1>{nodes}", request, count=1)
    if seconds := walltime(task):
        request += f",walltime={seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return request


def _conditions(allocation: Allocation, hosts: tuple[str, ...]) -> str:
    task, mem, settings = allocation.task, allocation.mem, allocation.task["settings"]
    templates = [*settings["properties"], *(settings["gpu_properties"] if task["gpus"] else ())]
    conditions = [condition for template in templates if (condition := _fill(template, task, mem))]
    if hosts:
        conditions.append(among_hosts(hosts))
    if allocation.avoided:
        conditions.append(f"network_address NOT IN ({sql_list(allocation.avoided)})")
    return conditions[0] if len(conditions) == 1 else " AND ".join(f"({c})" for c in conditions)


def _fill(template: str, task: TaskFile, mem: int | None) -> str | None:
    """None if it names a resource that the task has not set."""
    gpus, cpus, gpu_type = task["gpus"], task["cpus"] or 1, task["gpu_type"]
    values = {
        "gpus": gpus,
        "cpus": cpus,
        "cpus_per_gpu": math.ceil(cpus / max(gpus, 1)),
        "mem": mem,
        "gpu_mem": task["gpu_mem"] if gpus else None,
        "gpu_type": sql_list([gpu_type]) if gpus and gpu_type else None,
    }
    template = template.replace("'{gpu_type}'", "{gpu_type}")
    pattern = rf"\{{({'|'.join(values)})\}}"
    if any(values[name] is None for name in re.findall(pattern, template)):
        return None
    return re.sub(pattern, lambda found: str(values[found[1]]), template)
