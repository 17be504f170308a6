"""An executor plugin that gives tasks to the launch, and all else to the one the user chose."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from snakemake_interface_executor_plugins.executors.base import AbstractExecutor, SubmittedJobInfo

from expgrid.control.chaining import submit_chained
from expgrid.control.console import say
from expgrid.control.launch import Launch
from expgrid.control.second_chances import wants_another_job
from expgrid.control.spool import Spool
from expgrid.engine import internals
from expgrid.engine.state import SnakemakeJob, State
from expgrid.errors import UserError, describe
from expgrid.plan.unit import Unit
from expgrid.runner.command_line import THREAD_VARIABLES

_SCRATCH_VARIABLES = ("TMPDIR", "TMP", "TEMPDIR", "TEMP")


def with_tasks(plugin: Any, state: State, *, has_scripts: bool) -> Any:
    ours = ThroughScripts if has_scripts else RunsTasks
    members = {"state": state, "launch": state.launch}
    return replace(plugin, executor=type("Executor", (ours, plugin.executor), members))


def prepare(state: State, job: SnakemakeJob, *, is_for_shell_line: bool = False) -> bool:
    """False if a task's folder could not be written."""
    try:
        if state.launch and (unit := state.unit_of(job)):
            state.launch.prepare(unit)
            if is_for_shell_line:
                state.launch.leave_to_shell_line(unit)
    except (UserError, OSError) as error:
        say(f"{state.unit_of(job)}: {describe(error)}")
        return False
    return True


class RunsTasks(AbstractExecutor):  # type: ignore[misc]
    state: State
    launch: Launch
    _has_news = _is_closing = False

    def run_jobs(self, jobs: list[SnakemakeJob]) -> None:
        others = []
        for job in jobs:
            unit = self.state.unit_of(job)
            if unit is None and self.launch.invocation.chains_jobs:
                self.logger.warning(f"Your rule {job.name} is left for a later launch.")
                self.workflow.scheduler.error_callback(job)
            elif unit is None:
                others.append(job)
            elif not prepare(self.state, job, is_for_shell_line=self._needs_shell_line(unit)):
                self._report(job, is_done=False)
            elif self._needs_shell_line(unit) and unit.execution.state() != "done":
                others.append(job)
            else:
                self._run_task(job, unit)
        if others:
            super().run_jobs(others)

    def report_job_error(
        self, job_info: SubmittedJobInfo, msg: str | None = None, **more: Any
    ) -> None:
        """A job that Snakemake has submitted is one attempt, and the task may have more."""
        job, unit = job_info.job, self.state.unit_of(job_info.job)
        is_attempt = unit and self.launch.agenda.backend.is_submitted_by_snakemake
        if unit and is_attempt and not self.launch.was_interrupted and wants_another_job(unit, msg):
            internals.ask_for_resources_again(job)
            return super().run_jobs([job])  # type: ignore[no-any-return]
        return super().report_job_error(job_info, msg, **more)  # type: ignore[no-any-return]

    def handle_job_error(self, job: SnakemakeJob) -> None:
        super().handle_job_error(job)
        if (unit := self.state.unit_of(job)) and unit.execution.state() == "done":
            unit.execution.stamp()  # its runner lived on, and Snakemake has just cleaned up

    async def sleep(self) -> None:
        """The pause between polls, which would hold up the next task and the end."""
        deadline = time.monotonic() + self.next_seconds_between_status_checks
        while time.monotonic() < deadline:
            await asyncio.sleep(0.1)
            if self._has_news or self._is_closing:
                break
        self._has_news = False

    def shutdown(self) -> None:
        self._is_closing = True
        super().shutdown()

    def _needs_shell_line(self, unit: Unit) -> bool:
        """Else the launch does what that line would, with no shell and no new Python."""
        backend = self.launch.agenda.backend
        is_deployed = bool(self.workflow.deployment_settings.deployment_method)
        is_wrapped = is_deployed or internals.has_shell_affixes()
        # Where only some experiments make a stage local, its rule is not, and its jobs come here.
        is_submitted = self.launch.agenda.backend_of(unit).is_submitted_by_snakemake
        return is_submitted or (backend.is_this_machine and is_wrapped)

    def _run_task(self, job: SnakemakeJob, unit: Unit) -> None:
        self.run_job_pre(job)
        if not self.launch.invocation.chains_jobs:
            self._start(job, unit, partial(self._report, job))
        elif submit_chained(self.launch, unit):
            self.workflow.scheduler.submit_callback(job)
        else:
            self._report(job, is_done=False)

    def _start(self, job: SnakemakeJob, unit: Unit, on_end: Callable[[bool], None]) -> None:
        variables = dict.fromkeys(THREAD_VARIABLES, str(job.threads))
        if job.is_local and (scratch := job.resources.get("tmpdir")):
            variables |= dict.fromkeys(_SCRATCH_VARIABLES, scratch)
        try:
            self.launch.start(unit, variables, on_end)
        except (UserError, OSError) as error:
            say(f"{unit}: {describe(error)}")
            on_end(False)

    def _report(self, job: SnakemakeJob, is_done: bool) -> None:
        if is_done:
            self.report_job_success(SubmittedJobInfo(job))
        else:
            AbstractExecutor.report_job_error(self, SubmittedJobInfo(job))


class ThroughScripts(RunsTasks):
    """Over cluster-generic, whose submit and status commands talk to the launch by its spool."""

    @cached_property
    def _spool(self) -> Spool:
        return Spool(self.launch.project.store)

    def _run_task(self, job: SnakemakeJob, unit: Unit) -> None:
        spool = self._spool
        self.run_job_pre(job)
        self._restore_script_folder()
        self.run_job(job)
        for key in spool.collect():
            self._start(job, self.state.unit(key), partial(self._report_to_spool, key))

    async def check_active_jobs(
        self, active_jobs: list[SubmittedJobInfo]
    ) -> AsyncIterator[SubmittedJobInfo]:
        """Else every ending, and every poll, would start the status script for each live job."""
        reported = []
        for job in active_jobs:
            if self._spool.is_running(job.external_jobid):
                yield job
            else:
                reported.append(job)
        async for job in super().check_active_jobs(reported):
            yield job

    def _report_to_spool(self, key: str, is_done: bool) -> None:
        self._spool.report(key, is_done)
        self._has_news = True

    def shutdown(self) -> None:
        self._restore_script_folder()
        super().shutdown()
        self._spool.close()

    def _restore_script_folder(self) -> None:
        """Users delete .snakemake, and without it the plugin's shutdown leaves the launch hung."""
        with suppress(OSError):
            os.makedirs(".snakemake", exist_ok=True)
            os.makedirs(self.tmpdir, exist_ok=True)
