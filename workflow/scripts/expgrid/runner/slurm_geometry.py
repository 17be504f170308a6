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
        return {"nodes": 1, **common, "mem": mem and f"{mem}M", "gres": gpus and f"gpu:{gpus}"}
    per_cpu = mem and f"{math.ceil(mem / (task['cpus'] or 1))}M"
    return {**common, "mem-per-cpu": per_cpu, "gpus-per-task": gpus}
