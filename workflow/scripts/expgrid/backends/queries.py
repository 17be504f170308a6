"""Ask each scheduler once about all of its jobs."""

from __future__ import annotations

import os
from collections.abc import Sequence

from expgrid.backends.answers import JobStatus, Submitted, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.packed import QueueView, by_queue, is_packed
from expgrid.backends.registry import scheduler_named
from expgrid.errors import UserError, describe
from expgrid.store import processes
from expgrid.store.lease import Holder


def by_scheduler(submitted: Sequence[Submitted]) -> dict[Scheduler, list[Submitted]]:
    """Those that have jobs of their own."""
    groups: dict[Scheduler, list[Submitted]] = {}
    for pair in (pair for pair in submitted if not is_packed(pair[1])):
        groups.setdefault(scheduler_named(pair[1]["backend"]), []).append(pair)
    return groups


def query_all(submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
    """A status for each, by execution key. Silence gives "unknown", never an ending."""
    statuses, views = {}, []
    for queue, group in by_queue(submitted):
        try:
            views.append(QueueView(queue, group))
        except OSError as error:
            statuses.update(_unknown(group, describe(error)))
    packs = [pair for view in views for pair in view.packs]
    submitted = list({pair[0].key: pair for pair in (*packs, *submitted)}.values())
    for scheduler, group in by_scheduler(submitted).items():
        try:
            statuses.update(scheduler.query(group))
        except (Unreachable, UserError) as error:  # such as a lost task file
            statuses.update(_unknown(group, str(error)))
    _believe_runners(packs, statuses)
    for view in views:
        statuses.update(view.statuses(statuses))
    _believe_runners(submitted, statuses)
    return statuses


def _unknown(submitted: Sequence[Submitted], why: str) -> dict[str, JobStatus]:
    return {e.key: JobStatus("unknown", own["id"], detail=why) for e, own in submitted}


def _believe_runners(submitted: Sequence[Submitted], statuses: dict[str, JobStatus]) -> None:
    for execution, _ in submitted:
        status = statuses[execution.key]
        if status.state == "ended" and is_a_runner_at_work(execution.lease().holder()):
            detail = "its runner is at work, although the scheduler does not list its job"
            statuses[execution.key] = JobStatus("running", status.id, detail=detail)


def is_a_runner_at_work(holder: Holder) -> bool:
    # A launch holds leases for a moment, and an outage may have kept it from releasing one.
    is_ours = holder.token is None and holder.process == processes.identify(os.getpid())
    return holder.is_surely_beating() and not is_ours
