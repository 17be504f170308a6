"""Keep the user's variables from changing what Slurm's commands are told to do."""

from __future__ import annotations

import os
import re

# Set inside a job. The rest of SLURM_* describes that job, and would pass into the new ones.
_FINDS_THE_CLUSTER = r"SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT|SACK_\w+)"
# The grid and the site say which tasks get GPUs, and the job's log must stay whole.
_NOT_FOR_NEW_JOBS = (
    r"SBATCH_(GRES|GPUS(_PER_\w+)?|TRES_PER_TASK|ERROR)"
    r"|(CUDA|ROCR|HIP)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
)


def variables_of_this_job() -> list[str]:
    """Those of the allocation that this process runs in, if any."""
    names = list(os.environ) if "SLURM_JOB_ID" in os.environ else []
    of_slurm = (name for name in names if name.startswith(("SLURM_", "SRUN_")))
    return [name for name in of_slurm if not re.fullmatch(_FINDS_THE_CLUSTER, name)]


def environment_for(program: str) -> dict[str, str]:
    """sbatch keeps the user's defaults, such as SBATCH_ACCOUNT. The others' would hide jobs."""
    if program == "sbatch":
        unwanted = "|".join([_NOT_FOR_NEW_JOBS, *map(re.escape, variables_of_this_job())])
    else:
        unwanted = rf"{program.upper()}_\w+|SLURM_TIME_FORMAT"
    return {name: value for name, value in os.environ.items() if not re.fullmatch(unwanted, name)}
