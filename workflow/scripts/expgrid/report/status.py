"""What each task is doing, as the rows of `expgrid status --json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from expgrid.gc_pause import gc_paused
from expgrid.grid.tasks import Task
from expgrid.plan.changes import earlier_failure
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.report.endings import stall


@gc_paused()
def status_rows(plan: Plan, tasks: Sequence[Task]) -> list[dict[str, Any]]:
    rows = []
    for task in tasks:
        unit = plan.unit(task)
        rows.append(
            {
                "task": str(task),
                "stage": task.stage.name,
                "name": task.name,
                "state": unit.state,
                "reason": unit.reason,
                "dir": unit.execution.out if unit.stored else None,
                "attempts": unit.summary.attempts if unit.summary else 0,
                "version": task.version,
                "detail": "; ".join(
                    filter(None, [unit.detail or earlier_failure(plan, unit), stall(unit)])
                ),
                "outdated": sorted(plan.code.outdated.get(unit, ())),
                **whereabouts(unit.stored),
            }
        )
    return rows


def whereabouts(stored: ExecutionState | None) -> dict[str, Any]:
    place: dict[str, Any] = {"job_id": None, "host": None, "gpus": []}
    if stored and stored.history and stored.state != "queued":
        last = stored.history[-1]
        place = {
            "job_id": last.job_id,
            "host": ",".join(last.hosts) or last.host,
            "gpus": list(last.gpus),
        }
    if stored and stored.status:
        place |= {"job_id": stored.status.id, "host": stored.status.host or place["host"]}
    return place
