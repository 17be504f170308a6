"""`--executor expgrid-slurm`: the stock Slurm plugin, with expgrid's tasks sent to its dispatcher.

Snakemake finds executors by their package's name. The user's own rules take the stock path.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import snakemake_executor_plugin_slurm as stock

common_settings = replace(stock.common_settings)


@dataclass
class ExecutorSettings(stock.ExecutorSettings):  # type: ignore[misc]
    """The stock plugin's settings, for the user's own rules."""


class Executor(stock.Executor):  # type: ignore[misc]
    _is_set_up = False

    def __post_init__(self) -> None:
        """Put off until a job needs it: the stock set-up asks Slurm, which may be down."""

    def run_jobs(self, jobs: list[Any]) -> None:
        # Imported late, because Snakemake loads this module for every workflow.
        from expgrid.launch.handover import hand_over

        engine, others = self.workflow.expgrid, []
        for job in jobs:
            if (task_job := engine.job_of(job)) is None:
                others.append(job)
            elif engine.launch.invocation.hands_over:
                is_handed_over = hand_over(engine.launch, task_job)
                self._report(self.workflow.scheduler.submit_callback, job, is_handed_over)
            else:
                self.printjob(job)
                on_end = partial(self._report, self.workflow.scheduler.finish_callback, job)
                engine.launch.dispatcher.watch(task_job.execution, on_end)
        if others and engine.launch.invocation.hands_over:
            self.logger.warning("Rules of your own are left for a later launch.")
            for job in others:
                self.workflow.scheduler.error_callback(job)
        elif others:
            if not self._is_set_up:
                super().__post_init__()
                self._is_set_up = True
            super().run_jobs(others)

    async def check_active_jobs(self, active_jobs: list[Any]) -> AsyncIterator[Any]:
        if active_jobs:
            async for job in super().check_active_jobs(active_jobs):
                yield job

    def cancel_jobs(self, active_jobs: list[Any]) -> None:
        if active_jobs:
            super().cancel_jobs(active_jobs)

    def shutdown(self) -> None:
        if self._is_set_up:
            super().shutdown()
        else:
            super(stock.Executor, self).shutdown()

    def _report(self, on_success: Any, job: Any, is_success: bool) -> None:
        (on_success if is_success else self.workflow.scheduler.error_callback)(job)
