"""Inside a Slurm job. Each attempt gets the whole time limit, by requeueing the job."""

from __future__ import annotations

import math
import os
import re
import subprocess
import time

from expgrid.runner.command import NotStarted
from expgrid.runner.nodes import Node, Wait
from expgrid.store.execution import Execution
from expgrid.store.formats import Record, TaskFile
from expgrid.store.verdict import needs_more_memory

# To write the record and requeue before Slurm ends the job for good.
_MARGIN_SECONDS = 5


class SlurmNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._began = time.time()
        self._has_lost_gpus = False

    def reserve(self, wait: Wait) -> list[str] | None:
        gpus, record = super().reserve(wait), self.execution.record()
        history = record["history"] if record else []
        if not gpus and any(a["gpus"] and a["job_id"] == self.job_id() for a in history):
            # Slurm 22.05 can forget a job's GPUs when it restarts, and then requeue it without.
            self._has_lost_gpus = True
            self.execution.note("Slurm restarted the job without its GPUs; asking for a new job")
            raise NotStarted("no GPUs", is_final=False)
        if not gpus and self.task["gpus"] and _has_no_gres(self.job_id() or ""):
            raise NotStarted("Slurm started the job without the GPUs that it asked for")
        return gpus

    def job_id(self) -> str | None:
        return os.environ.get("SLURM_JOB_ID")

    def seconds_left(self) -> float:
        end = (
            self._began + 60 * math.ceil(self.task["time"] / 60) if self.task["time"] else math.inf
        )
        if (announced := os.environ.get("SLURM_JOB_END_TIME", "")).isdigit():  # Slurm 23.02
            end = min(end, int(announced))
        return end - time.time() - _MARGIN_SECONDS

    def hand_back(self, record: Record, *, was_preempted: bool) -> int:
        if was_preempted:
            return 0  # Slurm does not requeue a job that fails during its grace time
        needs_new_job = self._has_lost_gpus or needs_more_memory(record)
        if self.task["settings"]["requeue"] and not needs_new_job:
            requeue(self.job_id() or "")
        return 1  # if the job is not requeued, jobs that depend on it must not start


def _has_no_gres(job_id: str) -> bool:
    """Asked only where Slurm names no devices, which some sites never do."""
    job = _show("job", job_id)
    granted = re.findall(r"CPU_IDs=.*\bGRES=(\S*)", job)
    if "CPU_IDs=" not in job or re.search(r"IDX:\d", " ".join(granted)):
        return False
    # A bare count is a grant only where the node's GPUs have no indices.
    node = _show("node", os.environ.get("SLURMD_NODENAME", ""))
    return set(granted) <= {"", "(null)"} or bool(re.search(r"GresUsed=\S*gpu\S*IDX:", node))


def _show(kind: str, name: str) -> str:
    command = ["scontrol", "--details", "show", kind, name]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""


def requeue(job_id: str) -> None:
    """Where this fails, the job ends, and a controller submits the next attempt."""
    try:
        subprocess.run(["scontrol", "requeue", job_id], timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        os.write(2, os.fsencode(f"cannot requeue: {error}\n"))


NODE = SlurmNode
