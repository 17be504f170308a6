"""The share of a Slurm job that a group of equal tasks takes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from expgrid.store.team import Member


def task_geometry(group: Sequence[Member]) -> dict[str, object]:
    """Options for sbatch, and for srun, which does not inherit them all. Unset ones are false."""
    _, task, mem = group[0]
    model = task["gpu_type"] or task["settings"]["gpu_type"]
    gpus = task["gpus"] and ":".join(filter(None, [model, str(task["gpus"])]))
    common = {"ntasks": len(group), "cpus-per-task": task["cpus"]}
    if len(group) == 1:
        each = {"mem": mem and f"{mem}M", "gres": gpus and f"gpu:{gpus}"}
        return {"nodes": (nodes := task.get("nodes", 1)), **common, "ntasks": nodes, **each}
    per_cpu = mem and f"{math.ceil(mem / (task['cpus'] or 1))}M"
    return {**common, "mem-per-cpu": per_cpu, "gpus-per-task": gpus}


def srun_line(component: int, group: Sequence[Member], tasks: int) -> list[str]:
    """What goes before a command to run it so many times in one component of the job."""
    if component == 0 and len(group) == 1:
        return []  # a signal makes srun kill its tasks at once, so a lone trainer runs without it
    geometry = task_geometry(group) | {"ntasks": tasks, "het-group": str(component)}
    if "gpus-per-task" in geometry:  # Slurm 22.05 binds no GPUs if srun names the model
        geometry["gpus-per-task"] = group[0].task["gpus"]
    options = (f"--{name}={value}" for name, value in geometry.items() if value)
    return ["srun", "--export=ALL", "--wait=0", *options]
