"""What each task is doing, for people and for scripts."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from expgrid.grid.tasks import Task
from expgrid.plan.inventory import Stored
from expgrid.plan.jobs import Plan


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
                "attempts": job.record["attempts"] if job.record else 0,
                "version": task.version,
                "detail": job.detail,
                **whereabouts(job.stored),
            }
        )
    return rows


def whereabouts(stored: Stored | None) -> dict[str, Any]:
    history = stored.record["history"] if stored and stored.record else []
    place: dict[str, Any] = {"job_id": None, "host": None, "gpus": []}
    if history and stored and stored.state != "queued":
        place = {key: dict(history[-1])[key] for key in place}
    if stored and stored.job:
        place |= {"job_id": stored.job.id, "host": stored.job.host or place["host"]}
    return place


def status_lines(plan: Plan, tasks: Sequence[Task]) -> Iterator[str]:
    rows = status_rows(plan, tasks)
    width = max(map(len, plan.grid.stages))
    for stage in plan.grid.stages:
        if states := Counter(row["state"] for row in rows if row["stage"] == stage):
            yield f"{stage:<{width}}  " + ", ".join(f"{n} {state}" for state, n in states.items())
    for row in rows:
        if row["state"] in ("queued", "running", "unknown", "failed"):
            facts = [
                f"{row['state']} ({row['reason']})" if row["reason"] else row["state"],
                row["job_id"] and f"job {row['job_id']}",
                row["host"] and f"on {row['host']}",
                row["gpus"] and f"GPU {','.join(row['gpus'])}",
                row["detail"],
            ]
            yield f"{row['task']}: {', '.join(filter(None, facts))}"
            if row["state"] == "failed":
                yield f"    log: {os.path.relpath(os.path.dirname(row['dir']))}/stderr.log"
    for stray in plan.strays():
        yield f"{stray.label}: {stray.state}, but no longer in the grid (expgrid cancel --stray)"
