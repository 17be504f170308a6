"""Where tasks run: this machine, or a scheduler that the controller hands them to."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from importlib import import_module

from expgrid.backends.base import Backend, JobStatus, Scheduler, Submitted, Unreachable


@cache
def backend_named(name: str) -> Backend:
    """Each module of this package that is a back end names its class BACKEND."""
    if name == Backend.name:
        return Backend()
    backend: Backend = import_module(f"{__name__}.{name}").BACKEND()
    return backend


def by_scheduler(submitted: Sequence[Submitted]) -> dict[Scheduler, list[Submitted]]:
    groups: dict[Scheduler, list[Submitted]] = {}
    for pair in submitted:
        scheduler = backend_named(pair[1]["backend"])
        assert isinstance(scheduler, Scheduler)
        groups.setdefault(scheduler, []).append(pair)
    return groups


def query_all(submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
    """A status for each, by execution key. Silence gives "unknown", never an ending."""
    statuses = {}
    for scheduler, group in by_scheduler(submitted).items():
        try:
            statuses.update(scheduler.query(group))
        except Unreachable as error:
            for execution, submission in group:
                statuses[execution.key] = JobStatus("unknown", submission["id"], detail=str(error))
    for execution, _ in submitted:
        status = statuses[execution.key]
        if status.state == "ended" and execution.lease().holder().is_beating():
            detail = "its runner is at work, although the scheduler does not list its job"
            statuses[execution.key] = JobStatus("running", status.id, detail=detail)
    return statuses
