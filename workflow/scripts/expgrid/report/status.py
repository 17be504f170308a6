"""What each task is doing, as the rows of `expgrid status --json`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from expgrid.gc_pause import gc_paused
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import Stored
from expgrid.plan.jobs import Plan


@gc_paused()
def status_rows(plan: Plan, tasks: Sequence[Task]) -> list[dict[str, Any]]:
    rows = []
    for task in tasks:
        job = plan.job(task)
        rows.append(
            {
                "task": str(task),
                "stage": task.stage.name,
                "name": task.name,
                "state": job.state,
                "reason": job.reason,
                "dir": job.execution.out if job.stored else None,
                "attempts": job.summary.attempts if job.summary else 0,
                "version": task.version,
                "detail": job.detail,
                **whereabouts(job.stored),
            }
        )
    return rows


def whereabouts(stored: Stored | None) -> dict[str, Any]:
    place: dict[str, Any] = {"job_id": None, "host": None, "gpus": []}
    if stored and stored.history and stored.state != "queued":
        last = stored.history[-1]
        place = {"job_id": last.job_id, "host": last.host, "gpus": list(last.gpus)}
    if stored and stored.status:
        place |= {"job_id": stored.status.id, "host": stored.status.host or place["host"]}
    return place
