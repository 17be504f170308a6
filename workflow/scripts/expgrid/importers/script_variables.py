"""The variables that sbatch would give a script, and that expgrid's own job lacks."""

from __future__ import annotations

import re
from collections.abc import Mapping

from expgrid.importers.sbatch import Directives
from expgrid.importers.shell_text import syntax

# Above the ids that a cluster gives out, so that a script cannot requeue or cancel another job.
_ARRAY_IDS = range(4_000_000_000, 4_200_000_000)
_MENTION = re.compile(r"\b(SLURMD?_[A-Z_0-9]+)\b(=(?!=))?")


def environment(
    script: Directives, checksum: str, index: str | None, inherited: Mapping[str, str]
) -> dict[str, str]:
    env = _sizes(script, inherited) | dict(inherited) | _exported(script, inherited)
    # Scripts name their checkpoints after the job, whose name under expgrid is another.
    env["SLURM_JOB_NAME"] = script.values.get("--job-name") or script.path.name
    if "SLURM_JOB_ID" in env:  # elsewhere, trainers would go on to look for the rest of a job
        env = {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"} | env
    if "--cpus-per-task" not in script.values and env.get("SLURM_CPUS_PER_TASK") == "1":
        del env["SLURM_CPUS_PER_TASK"]
    return env if index is None else env | _array(script, checksum, index)


def unset_off_slurm(script: Directives) -> list[str]:
    """Slurm's variables that the script reads before it sets them, and that only Slurm gives it."""
    index = "0" if script.array() else None
    known, unset = {"SLURM_SUBMIT_DIR", *environment(script, "0", index, {})}, []
    text = syntax(script.text, keep=("single", "double", "arithmetic", "document"))
    for name, is_assigned in _MENTION.findall(text):
        if name not in known and not is_assigned:
            unset.append(name)
        known.add(name)
    return unset


def _sizes(script: Directives, inherited: Mapping[str, str]) -> dict[str, str]:
    """For options that became resources. The grid may have changed the count of GPUs since."""
    sizes = {}
    if cpus := script.values.get("--cpus-per-task"):
        sizes["SLURM_CPUS_PER_TASK"] = cpus
    devices = inherited.get("CUDA_VISIBLE_DEVICES")
    is_on_one_node = inherited.get("SLURM_JOB_NUM_NODES", "1") == "1"
    is_one_process = is_on_one_node and inherited.get("SLURM_NTASKS", "1") == "1"
    for option, is_what_we_see in (
        ("--gpus", is_on_one_node),
        ("--gpus-per-node", True),
        ("--gpus-per-task", is_one_process),
    ):
        if (asked := script.values.get(option)) and is_what_we_see and devices != "":
            if devices and (count := str(devices.count(",") + 1)) != asked.rpartition(":")[2]:
                asked = count
            sizes[f"SLURM{option[1:].upper().replace('-', '_')}"] = asked
    return sizes


def _exported(script: Directives, inherited: Mapping[str, str]) -> dict[str, str]:
    """Later items win, ALL among them. What was granted to the job wins over any."""
    exported: dict[str, str] = {}
    for item in script.exports():
        name, equals, value = item.partition("=")
        if item == "ALL":
            exported = {name: value for name, value in exported.items() if name not in inherited}
        elif name and equals and not (name == "CUDA_VISIBLE_DEVICES" and name in inherited):
            exported[name] = value
    return exported


def _array(script: Directives, checksum: str, index: str) -> dict[str, str]:
    indices, step = script.array(), re.search(r":(\d+)", script.values["--array"] or "")
    values = {
        "JOB_ID": _ARRAY_IDS[int(checksum, 16) % len(_ARRAY_IDS)],
        "TASK_ID": index,
        "TASK_COUNT": len(indices),
        "TASK_MIN": indices[0],
        "TASK_MAX": indices[-1],
        "TASK_STEP": step[1] if step else 1,
    }
    return {f"SLURM_ARRAY_{key}": str(value) for key, value in values.items()}
