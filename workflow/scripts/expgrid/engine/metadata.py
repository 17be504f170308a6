"""Snakemake's own metadata about jobs, which records replace for the stages."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from snakemake.persistence import MetadataRecord

from expgrid.launch.rules import GridRules


def keep_none_for_stages(persistence: Any, stages: Collection[str]) -> None:
    """Records are the truth. Snakemake's provenance serves the user's own rules alone."""
    started, finished = persistence.started, persistence.finished

    def started_unless_ours(job: Any, external_jobid: str | None = None) -> None:
        if job.rule.name not in stages:
            started(job, external_jobid=external_jobid)

    async def finished_unless_ours(job: Any) -> None:
        if job.rule.name not in stages:
            await finished(job)

    persistence.started, persistence.finished = started_unless_ours, finished_unless_ours


def lend_times(persistence: Any, grid: GridRules) -> None:
    """For the statistics of --report, from the records."""
    metadata, lent = persistence.metadata, {}
    for job in grid.launch.plan.jobs:
        if job.state == "done" and (history := job.history):
            lent[grid.stamp(job)] = MetadataRecord(
                rule=job.task.stage.name,
                job_hash=hash(job),
                starttime=history[0].started,
                endtime=history[-1].ended,
            )
    persistence.metadata = lambda path: lent.get(str(path)) or metadata(path)
