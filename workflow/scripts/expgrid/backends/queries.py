"""Ask each scheduler once about all of its jobs."""

from __future__ import annotations

import os
from collections.abc import Sequence

from expgrid.backends.answers import JobStatus, Submitted, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.registry import scheduler_named
from expgrid.errors import UserError
from expgrid.store import processes
from expgrid.store.lease import Holder


def by_scheduler(submitted: Sequence[Submitted]) -> dict[Scheduler, list[Submitted]]:
    groups: dict[Scheduler, list[Submitted]] = {}
    for pair in submitted:
        groups.setdefault(scheduler_named(pair[1]["backend"]), []).append(pair)
    return groups


def query_all(submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
    """A status for each, by execution key. Silence gives "unknown", never an ending."""
    statuses = {}
    for scheduler, group in by_scheduler(submitted).items():
        try:
            statuses.update(scheduler.query(group))
        except (Unreachable, UserError) as error:  # such as a lost task file
            for execution, submission in group:
                statuses[execution.key] = JobStatus("unknown", submission["id"], detail=str(error))
    for execution, _ in submitted:
        status = statuses[execution.key]
        if status.state == "ended" and _is_a_runner_at_work(execution.lease().holder()):
            detail = "its runner is at work, although the scheduler does not list its job"
            statuses[execution.key] = JobStatus("running", status.id, detail=detail)
    return statuses


def _is_a_runner_at_work(holder: Holder) -> bool:
    # A launch holds leases for a moment, and an outage may have kept it from releasing one.
    is_ours = holder.token is None and holder.process == processes.identify(os.getpid())
    return holder.is_surely_beating() and not is_ours
