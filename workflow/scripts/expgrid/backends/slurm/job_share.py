"""What Slurm's variables must say to a task that has only a part of its job."""

from __future__ import annotations

import os
from collections.abc import Mapping

from expgrid.store import files
from expgrid.store.record_schema import TaskFile

# A step cannot be kept to chosen GPUs: srun would start a copy on every core, each with all cards.
_NO_SRUN = """#!/bin/sh
echo "srun cannot run beside other tasks in a pack; drop it, or set pack: off for this stage" >&2
exit 1
"""


def share_variables(
    task: TaskFile, cards: list[int], env: Mapping[str, str], folder: str
) -> dict[str, str]:
    """Scripts size their ranks and loaders by these. `cards` count within the job's."""
    ids = env.get("SLURM_JOB_GPUS", "").split(",")
    values = {
        **dict.fromkeys(("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"), task["cpus"] or 1),
        "SLURM_JOB_CPUS_PER_NODE": task["cpus"] or 1,
        **dict.fromkeys(("SLURM_GPUS", "SLURM_GPUS_ON_NODE", "SLURM_GPUS_PER_NODE"), task["gpus"]),
        "SLURM_JOB_GPUS": ",".join(ids[card] for card in cards if card < len(ids)),
    }
    if task["mem"]:
        values["SLURM_MEM_PER_NODE"] = task["mem"]
    if not files.exists(f"{folder}/srun"):
        os.makedirs(folder, exist_ok=True)
        files.write_text(f"{folder}/srun", _NO_SRUN, mode=0o777)
    variables = {name: str(value) for name, value in values.items() if name in env}
    return variables | {"PATH": f"{folder}:{env.get('PATH', os.defpath)}"}
