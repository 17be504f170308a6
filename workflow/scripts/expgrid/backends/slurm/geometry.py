"""The share of a Slurm job that a group of equal tasks takes."""

from __future__ import annotations

import math
from collections.abc import Sequence

from expgrid.backends.slurm.gpu_request import spelling
from expgrid.store.team import Member


def task_geometry(group: Sequence[Member], *, counts_per_cpu: bool = False) -> dict[str, object]:
    """Options for sbatch, and for srun, which does not inherit them all. Unset ones are false."""
    _, task, mem = group[0]
    nodes = task.get("nodes", 1)
    geometry: dict[str, object] = {"nodes": nodes, "ntasks": nodes}
    if len(group) > 1:
        # GPUs that Slurm does not hand out cannot be divided among the tasks of a node.
        is_apart = task["gpus"] and spelling(task) == "none"
        geometry = {"nodes": is_apart and len(group), "ntasks": len(group)}
    geometry["cpus-per-task"] = task["cpus"]
    if len(group) > 1 or counts_per_cpu:
        return geometry | {"mem-per-cpu": mem and f"{math.ceil(mem / (task['cpus'] or 1))}M"}
    return geometry | {"mem": mem and f"{mem}M"}


def srun_line(component: int, group: Sequence[Member], tasks: int) -> list[str]:
    """What goes before a command to run it so many times in one component of the job."""
    if component == 0 and len(group) == 1:
        return []  # a signal makes srun kill its tasks at once, so a lone trainer runs without it
    geometry = task_geometry(group) | {"ntasks": tasks, "het-group": str(component)}
    geometry["nodes"] = geometry["nodes"] and tasks
    if spelling(task := group[0].task) != "none":
        # Slurm 22.05 binds no GPUs if srun names the model.
        geometry["gpus-per-task"] = len(group) > 1 and task["gpus"]
    if spelling(task) == "--gpus":  # srun would take the job's total for its own
        geometry["gpus"] = task["gpus"] * tasks
    options = (f"--{name}={value}" for name, value in geometry.items() if value)
    return ["srun", "--export=ALL", "--wait=0", *options]
