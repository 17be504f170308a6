"""Inside a Slurm job. Each attempt gets the whole time limit, by requeueing the job."""

from __future__ import annotations

import math
import os
import subprocess
import time

from expgrid.runner.nodes import Node
from expgrid.store.execution import Execution
from expgrid.store.formats import Record, TaskFile

# To write the record and requeue before Slurm ends the job for good.
_MARGIN_SECONDS = 5


class SlurmNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._began = time.time()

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
        needs_new_request = (
            bool(record["history"]) and record["mem"] != record["history"][-1]["mem"]
        )
        if self.task["settings"]["requeue"] and not needs_new_request:
            requeue(self.job_id() or "")
        return 1  # if the job is not requeued, jobs that depend on it must not start


def requeue(job_id: str) -> None:
    """Where this fails, the job ends, and a controller submits the next attempt."""
    try:
        subprocess.run(["scontrol", "requeue", job_id], timeout=120)
    except (OSError, subprocess.TimeoutExpired) as error:
        os.write(2, os.fsencode(f"cannot requeue: {error}\n"))


NODE = SlurmNode
