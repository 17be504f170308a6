"""`--executor expgrid-slurm`: the stock Slurm plugin, set up once a user's own rule needs it.

Tasks never reach it: `expgrid.engine.executor` gives them to the back end in its name. Snakemake
finds executors by their package's name, and looks for them in this file.
"""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any

import snakemake_executor_plugin_slurm as stock

from expgrid.backends.slurm.environment import variables_of_this_job

common_settings = replace(stock.common_settings)


@dataclass
class ExecutorSettings(stock.ExecutorSettings):  # type: ignore[misc]
    """The stock plugin's settings, for the user's own rules."""


class Executor(stock.Executor):  # type: ignore[misc]
    _is_set_up = False

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        # Inside a job, the stock plugin would remove all of SLURM_*, and with it SLURM_CONF.
        for name in variables_of_this_job():
            del os.environ[name]
        super().__init__(*arguments, **keywords)

    def __post_init__(self) -> None:
        """Put off until a job needs it: the stock set-up asks Slurm, which may be down."""

    def run_jobs(self, jobs: list[Any]) -> None:
        if not self._is_set_up:
            super().__post_init__()
            self._is_set_up = True
        super().run_jobs(jobs)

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
