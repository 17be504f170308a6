"""Submit, follow and delete jobs. Each is known by the token that ends its name, not by its id."""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from expgrid.backends.answers import JobStatus, Submitted, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.commands import delete_after_grace, refusal
from expgrid.backends.custom import shell
from expgrid.backends.custom.listing import ListedJob, StatusCommand
from expgrid.backends.custom.settings import CustomSettings
from expgrid.backends.custom.submission import submit_command, write_job_script
from expgrid.backends.custom.validation import check_commands, unrequested_resources
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission

_JOB_ID = r"(?<![\w.])\d[\w.@-]*(?<!\.)"
_TRY_LATER_STATUS = 75  # EX_TEMPFAIL
_NO_ANSWER = (
    r"(?i)(cannot|could not|unable to) (connect|contact|send message)|connection (refused|reset)"
    r"|timed out|not responding"
)
_FULL = r"(?i)jobs are allowed|would exceed .*limit|job threshold|(too many|number of) jobs"
_SUSPECTS = {"": ("submit", "options", "requests")}
# Some schedulers answer from a cache, which a new job takes a while to enter.
_LISTED_WITHIN_SECONDS = 20


class CustomBackend(Scheduler):
    name = "custom"
    can_pack = True
    placement_settings = ("options", "submit")
    gpu_settings = ("requests", "gpu_variables")

    def __init__(self) -> None:
        self._status_commands: dict[str, StatusCommand] = {}
        """By token. A live job's task file never changes, so no later poll need open it."""

    def validate(self, requests: Sequence[TaskRequest[CustomSettings]]) -> list[str]:
        check_commands(dict.fromkeys(request.site for request in requests))
        return unrequested_resources(requests)

    def settings(self, site: StageSite[CustomSettings]) -> dict[str, Any]:
        return site.settings.over_preset()

    def preview(self, allocation: Allocation) -> str | None:
        """A dry run goes on after `validate` has found the command missing."""
        return submit_command(allocation) if "submit" in allocation.task["settings"] else None

    def submit(self, allocation: Allocation) -> str:
        execution, task, token = allocation.execution, allocation.task, allocation.token
        write_job_script(allocation)
        answer = shell.run("submit", submit_command(allocation), task["project"])
        if answer.returncode == 0:
            for line in reversed(answer.stdout.splitlines()):
                if job_id := re.search(_JOB_ID, line):
                    return job_id[0]
        # No refusal is believed until the scheduler, in working order, denies having the job.
        if job := StatusCommand.of(task).jobs_by_token().get(token):
            return job.id
        message = shell.complaint("submit", answer)
        if answer.returncode == 0:
            message = "submit printed no job id, and status does not list the job"
        if re.search(_NO_ANSWER, message) or _has_started(execution, token):
            raise Unreachable(message)
        if answer.returncode == _TRY_LATER_STATUS or re.search(_FULL, message):
            raise TryLater(message)
        raise refusal(message, task, _SUSPECTS)

    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        jobs_by_token = cache(StatusCommand.jobs_by_token)  # stages may differ in their commands
        statuses = {}
        for execution, submission in submitted:
            if (token := submission["token"]) not in self._status_commands:
                self._status_commands[token] = StatusCommand.of(execution.task())
            job = jobs_by_token(self._status_commands[token]).get(token)
            statuses[execution.key] = _listed(job) if job else _unlisted(execution, submission)
        return statuses

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        delete_after_grace(jobs, lambda chosen: _delete(e for e, job in jobs if job in chosen))


def _delete(executions: Iterable[Execution]) -> None:
    """It lists them again, since an id that was right before the grace may be another's now."""
    jobs_by_token = cache(StatusCommand.jobs_by_token)
    ids = defaultdict(list)
    for execution in executions:
        task, submission = execution.task(), execution.submission()
        if submission and (job := jobs_by_token(StatusCommand.of(task)).get(submission["token"])):
            ids[task["settings"]["cancel"], task["project"]].append(job.id)
    for (template, project), group in ids.items():
        answer = shell.run("cancel", shell.fill(template, {"ids": group}), project)
        if answer.returncode:
            raise Unreachable(shell.complaint("cancel", answer))


def _listed(job: ListedJob) -> JobStatus:
    if job.state == "error":  # it is left in the queue, the only place that knows the cause
        cause = f" ({job.detail})" if job.detail else ""
        detail = f"job {job.id} is stuck in an error state{cause}; delete it when you have looked"
        return JobStatus("ended", job.id, detail=detail, outcome="submit")
    return JobStatus("running" if job.state == "running" else "queued", job.id, detail=job.detail)


def _unlisted(execution: Execution, submission: Submission) -> JobStatus:
    is_new = abs(time.time() - submission["time"]) < _LISTED_WITHIN_SECONDS
    if is_new and not _has_started(execution, submission["token"]):
        status = JobStatus("queued", submission["id"], detail="not listed yet")
        return status._replace(unwatched_at=time.time())  # it may also have died already
    detail = f"status lists no job whose name ends in {submission['token']}"
    return JobStatus("ended", submission["id"], detail=detail)


def _has_started(execution: Execution, token: str) -> bool:
    record = execution.record()
    return any(attempt["job"] == token for attempt in (record["history"] if record else ()))


BACKEND = CustomBackend
