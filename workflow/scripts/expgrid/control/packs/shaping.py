"""Whether a task goes into a pack, and what a pack for it asks of the scheduler."""

from __future__ import annotations

import hashlib
import json
import os
import re
import sys

from expgrid import sbatch_options
from expgrid.backends.environment import travelling
from expgrid.backends.registry import backend_named
from expgrid.quantities import format_duration
from expgrid.store import packs
from expgrid.store.record_schema import LONGEST_DEFAULT_GRACE, PackSettings, TaskFile
from expgrid.store.tickets import Need

_RECORD_SECONDS = 5
"""For the tasks' supervisors, between the end of their commands' grace and the pack's."""
_START_SECONDS = 30
_MOST_SLICES = 100
_OPTIONS_THAT_SIZE_A_JOB = (
    *(*sbatch_options.GPUS, *sbatch_options.MEMORY, *sbatch_options.RANKS),
    *("--nodes", "--gres", "--cpus-per-task", "--cpus-per-gpu", "--time"),
)


def obstacle(task: TaskFile, command: str, pack: PackSettings) -> str | None:
    """Why it gets a job of its own."""
    if task["team"]:
        return "trainers and their workers run together"
    if task.get("nodes", 1) > 1:
        return "they run on several nodes"
    backend, text = backend_named(task["backend"]), f"{task['wrapper']}\n{command}"
    if (name := backend.step_launcher) and re.search(rf"(?m)^[^#\n]*?(?<![\w.-]){name}\s", text):
        return f"they run {name}"
    if backend.can_pass_sbatch_options:
        for name, _ in sbatch_options.pairs(task["sbatch"]):
            if name in _OPTIONS_THAT_SIZE_A_JOB:
                return f"their sbatch options have {name}"
    for key in ("gpus", "cpus", "mem"):
        if (most := pack[key]) and (task[key] or 0) > most:
            return f"their {key} exceeds the pack's"
    grace = _grace(task, pack)
    if pack["time"] < 2 * grace:
        return f"the pack's time is too short for a grace of {format_duration(task['grace'])}"
    if task["slices"] == 1 and (limit := task["time"]):
        if limit > pack["time"]:
            return "their time exceeds the pack's, and they have no slices"
        if task["on_timeout"] == "done" and limit + grace + _START_SECONDS > pack["time"]:
            return "their time decides their result, and the pack's leaves no margin"
    return None


def caveat(task: TaskFile) -> str | None:
    """What keeps a packed task's pack from doing what its user may expect."""
    need, pack = Need.of(task, task["mem"]), pack_task(task, task["mem"])
    room, limit = packs.Room.of(pack), task["pack"]["time"]
    tasks = room.gpus // need.gpus + 1 if need.gpus else 0
    if need.gpu_mem and (tasks * need.cpus > room.cpus or tasks * need.mem > room.mem):
        return "will not share a card, since the pack lacks cpus or mem for more; set those"
    if need.time + room.grace - need.grace >= limit and not need.has_slices:
        return "may each take a pack's whole time, so none will follow another; lower their time"
    return None


def pack_task(task: TaskFile, mem: int | None) -> TaskFile:
    """The task file of a pack for this task and its like. `mem` is what it needs by now."""
    pack, cpus = task["pack"], task["cpus"] or 1
    gpus = (pack["gpus"] or task["gpus"]) if task["gpus"] else 0
    width = gpus // task["gpus"] if gpus else (pack["cpus"] or cpus) // cpus
    places = dict.fromkeys(("time", *(k for k in ("gpus", "cpus", "mem") if dict(pack)[k])))
    return {
        "format": task["format"],
        "label": f"pack/{task['label'].partition('/')[0]}",
        "read": [],
        "backend": task["backend"],
        "settings": task["settings"],
        "origins": task["origins"] | dict.fromkeys(places, task["origins"]["pack"]),
        "project": task["project"],
        "setup": "",
        "wrapper": "",
        "env": {},
        "inputs": {},
        "outputs": [packs.FINISHED],
        "git": None,
        "nodes": 1,
        "gpus": gpus,
        "gpu_type": task["gpu_type"],
        "gpu_mem": task["gpu_mem"],
        "cpus": pack["cpus"] or (width * cpus if width > 1 else task["cpus"]),
        "mem": max(pack["mem"] or width * (mem or 0), mem or 0) or None,
        "time": pack["time"],
        "sbatch": task["sbatch"],
        "grace": _grace(task, pack),
        "signal": "TERM",
        "signal_to": "outermost",
        "slices": _MOST_SLICES,
        "retries": 0,
        "on_timeout": "fail",
        "file_delay": task["file_delay"],
        "team": None,
        "pack": pack,
    }


def queue_name(task: TaskFile) -> str:
    """Tasks share packs if a job of their own would have had the same place and environment."""
    request = [dict(task)[key] for key in ("backend", "settings", "sbatch", "project", "pack")]
    cards = [task["gpu_type"]] if task["gpus"] else None
    launch = [os.getuid(), sys.executable, travelling(os.environ)]
    return hashlib.sha256(json.dumps([request, cards, launch]).encode()).hexdigest()[:12]


def _grace(task: TaskFile, pack: PackSettings) -> float:
    """At least the default of any task that fits, so that other stages can use the pack too."""
    return max(task["grace"], min(pack["time"] / 10, LONGEST_DEFAULT_GRACE)) + _RECORD_SECONDS
