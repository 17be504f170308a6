"""The hosts that a task keeps off, or tries last."""

from __future__ import annotations

from collections.abc import Collection

from expgrid.backends.pool import host_cache
from expgrid.backends.pool.placement import Need
from expgrid.backends.pool.task_settings import settings_of
from expgrid.store.execution import Execution
from expgrid.store.record_schema import HOST_MAY_CAUSE, TaskFile


def can_avoid(task: TaskFile, avoided: Collection[str]) -> bool:
    """Whether one of the other hosts may ever have room for it."""
    need = Need.of(task)
    return any(
        name not in avoided and not need.never_fits(name, host_cache.latest(host))
        for name, host in settings_of(task)["hosts"].items()
    )


def need_elsewhere(execution: Execution, task: TaskFile, refusing: Collection[str]) -> Need:
    """Without the hosts that refuse it, and if others remain, those that its launch avoids."""
    submission, need, left_out = execution.submission(), Need.of(task), set(refusing)
    avoided = submission.get("avoided", []) if submission else []
    if avoided and can_avoid(task, left_out.union(avoided)):
        left_out.update(avoided)
    return need._replace(hosts={k: v for k, v in need.hosts.items() if k not in left_out})


def failed_hosts(execution: Execution) -> list[str]:
    """Once for each attempt that has failed there."""
    history = record["history"] if (record := execution.record()) else []
    return [a["host"] for a in history if a["outcome"] in HOST_MAY_CAUSE]
