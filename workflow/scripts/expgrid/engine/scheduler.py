"""Snakemake's job scheduler, with expgrid's steps before and after each task."""

from __future__ import annotations

import signal
from typing import TYPE_CHECKING, Any

from snakemake.scheduling.job_scheduler import JobScheduler

from expgrid.errors import UserError, describe
from expgrid.launch.console import say

if TYPE_CHECKING:
    from expgrid.engine import Engine


class Scheduler(JobScheduler):  # type: ignore[misc]
    """Writes each task's folder at the last moment, so that a large grid starts at once."""

    def __init__(self, workflow: Any, *arguments: Any) -> None:
        self._engine: Engine = workflow.expgrid
        super().__init__(workflow, *arguments)
        # Snakemake would wait for running jobs, and so keep the next launch out for days.
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if self._engine.feed:
            workflow.dag._len += len(self._engine.feed)

    @property
    def open_jobs(self) -> list[Any]:
        if self._engine.feed:
            self._engine.feed.top_up()
        return list(super().open_jobs)

    def run(self, jobs: list[Any], executor: Any = None) -> None:
        super().run([job for job in jobs if self.dryrun or self._prepare(job)], executor)
        if self._engine.feed:
            self._open_jobs.release()  # there may be room for more than it was offered

    def _finish_jobs(self) -> None:
        ended = list(self._tofinish)
        super()._finish_jobs()
        for job in ended:
            if self._engine.feed and job not in self.failed:
                self._validated_jobs.discard(job)
                self._engine.feed.finished(job, self._engine.job_of(job))

    def _prepare(self, job: Any) -> bool:
        try:
            if ours := self._engine.job_of(job):
                self._engine.launch.starting(ours)
                if self._engine.bridge and not job.is_local:
                    self._engine.bridge.hand_on(ours)
        except (UserError, OSError) as error:
            say(f"{ours}: {describe(error)}")
            self.error_callback(job)
            return False
        return True

    def _handle_error(self, job: Any, postprocess_job: bool = True) -> None:
        ours = self._engine.job_of(job)
        # Cleaning up would delete a stamp that a live runner has just written.
        super()._handle_error(job, postprocess_job=postprocess_job and ours is None)
        if ours and job in self.failed and self._engine.launch.wants_another_job(ours):
            self.failed.discard(job)
            self._errors = bool(self.failed)
            self.workflow.dag._ready_jobs.add(job)
