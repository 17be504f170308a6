"""Read Slurm's queue, and its accounts for jobs that have left the queue."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple

from expgrid.backends.answers import JobStatus, Unreachable
from expgrid.backends.slurm.client import ask, run
from expgrid.backends.slurm.sbatch import TOKEN_PREFIX
from expgrid.store.record_schema import Outcome

_SEPARATOR = "<|>"
_HELD = ("REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT")
_QUEUED = ("PENDING", "CONFIGURING", "REQUEUED", "REQUEUE_FED", *_HELD)
# Any other state, also one that a later Slurm adds, is taken for a job that goes on.
_ENDINGS: dict[str, Outcome | None] = {
    "COMPLETED": None,
    "FAILED": None,
    "CANCELLED": "cancelled",
    "TIMEOUT": "timeout",
    "DEADLINE": "lost",
    "REVOKED": None,
    "OUT_OF_MEMORY": "oom",
    # Slurm shows these only where it will not requeue the job itself.
    "PREEMPTED": "preempted",
    "NODE_FAIL": "preempted",
    "BOOT_FAIL": "preempted",
}


class SlurmJob(NamedTuple):
    id: str
    state: str
    nodes: str = ""
    reason: str = ""
    name: str = ""
    comment: str = ""

    @property
    def token(self) -> str | None:
        found = re.search(rf"{TOKEN_PREFIX}(\w+)", self.comment)
        return found[1] if found else None

    @property
    def has_ended(self) -> bool:
        return self.state.partition(" ")[0] in _ENDINGS  # sacct says "CANCELLED by 1000"

    @property
    def is_queued(self) -> bool:
        return self.state in _QUEUED

    def status(self) -> JobStatus:
        reason = "" if self.reason == "None" else self.reason
        if self.has_ended:
            detail = f"Slurm job {self.id} ended as {self.state}{f' ({reason})' if reason else ''}"
            outcome = _ENDINGS[self.state.partition(" ")[0]]
            return JobStatus(
                "ended", self.id, self.nodes, detail, outcome, has_failed=self.state == "FAILED"
            )
        if self.state in _HELD:
            detail = f"held as {self.state}; `scontrol release {self.id}` lets it go on"
            return JobStatus("queued", self.id, "", detail, code=reason)
        if self.is_queued:
            return JobStatus("queued", self.id, "", f"pending: {reason or self.state}", code=reason)
        return JobStatus(
            "running", self.id, self.nodes, "" if self.state == "RUNNING" else self.state
        )


def read_queue(user_ids: Iterable[int]) -> list[SlurmJob]:
    """Includes jobs that ended in the last few minutes."""
    columns = _SEPARATOR.join(("%i", "%T", "%N", "%r", "%j", "%k"))
    users = ",".join(map(str, sorted(user_ids)))
    options = ("--noheader", "--all", "--states=all", f"--user={users}", f"--format={columns}")
    rows = (line.split(_SEPARATOR, 5) for line in ask("squeue", *options).splitlines())
    return [SlurmJob(*row) for row in rows if len(row) == 6]


def read_accounts(job_ids: list[str]) -> dict[str, SlurmJob]:
    """Empty where sacct is absent or down: it only adds the reason for an ending."""
    options = ("--noheader", "--parsable2", "--allocations", "--format=JobID,State,NodeList")
    try:
        answer = run("sacct", *options, f"--jobs={','.join(job_ids)}")
    except Unreachable:
        return {}
    rows = (line.split("|") for line in answer.stdout.splitlines())
    return {row[0].removesuffix("+0"): SlurmJob(*row) for row in rows if len(row) == 3}
