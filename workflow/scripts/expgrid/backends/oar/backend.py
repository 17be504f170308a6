"""Submit, follow and cancel OAR jobs, and tell a refusal from silence."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from expgrid.backends.answers import JobStatus, Refused, Submitted, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.commands import call, delete_after_grace, one_line, refusal
from expgrid.backends.environment import write_environment
from expgrid.backends.oar.node import resubmits_itself
from expgrid.backends.oar.oarnodes import is_named
from expgrid.backends.oar.oarstat import OarJob, read_endings, read_jobs, read_unlisted
from expgrid.backends.oar.oarsub import Placement, oarsub_line
from expgrid.backends.oar.placement import Placer
from expgrid.backends.oar.settings import OarSettings
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.errors import UserError
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

# Limits are admission rules, which each site words in its own way.
_FULL = r"(?i)(more than \d+|too many|max(imum)? (number|amount) of)( \w+){0,3} jobs"
_NO_ANSWER = (
    r"(?i)cannot connect|(could not|unable to) connect|connection (refused|error|timed out)"
    r"|OperationalError|closed the connection|server has gone away"
)
_ROUTINE_NOTICE = r"(?m)^(OAR_JOB_ID=.*|\[ADMISSION RULE\] (Modify|Set default|Automatically) .*)$"
_REQUEST = ("gpu_request", "cpu_request")
_CONDITIONS = ("properties", "gpu_properties")
_SUSPECTS = {
    r"unknown option|no such option|requires an argument|usage:": ("extra",),
    r"walltime": ("time",),
    r"job type": ("types",),
    r"queue": ("queue",),
    r"project": ("project",),
    r"not enough resources": ("gpus", "cpus", "gpu_type", *_REQUEST, *_CONDITIONS),
    r"resource|SQL": (*_REQUEST, *_CONDITIONS),
}


class OarBackend(Scheduler):
    name = "oar"
    can_span_nodes = True
    can_pack = True
    can_avoid_hosts = True
    job_variable = "OAR_JOB_ID"
    placement_settings = ("queue", "properties")
    gpu_settings = ("gpu_request", "gpu_properties", "gpu_devices", "device_property")

    def __init__(self) -> None:
        self._placer = Placer()

    def validate(self, requests: Sequence[TaskRequest[OarSettings]]) -> list[str]:
        if not shutil.which("oarsub"):
            raise UserError(
                "--profile oar: oarsub is not on PATH; launch from the cluster's front end"
            )
        with_gpus = [request for request in requests if request.resources.gpus]
        for request in with_gpus:
            oar = request.site.settings
            conditions = " ".join([*oar.properties, *oar.gpu_properties])
            if request.resources.gpu_type and "{gpu_type}" not in conditions:
                raise UserError(
                    f"{request.where('gpu_type')}: each OAR site has its own "
                    "property for this; name it in the site's oar section, as in "
                    'gpu_properties: "gpu_model = {gpu_type}"'
                )
        sites = dict.fromkeys(request.site for request in with_gpus)
        return list(dict.fromkeys(line for site in sites for line in self._missing_hosts(site)))

    def settings(self, site: StageSite[OarSettings]) -> dict[str, Any]:
        return site.settings.model_dump() | {"poll": site.poll}

    def how_tasks_continue(self, task: TaskFile) -> str:
        if resubmits_itself(task):
            return "OAR took the job as idempotent, but resubmits only those that ran over a minute"
        return super().how_tasks_continue(task)

    def preview(self, allocation: Allocation) -> str:
        try:
            placement = self._placer.place(allocation.task)
        except TryLater:
            placement = Placement()
        self._placer.count(allocation, placement, is_real=False)
        return shlex.join(oarsub_line(allocation, placement, allows_colon=self._is_oar_2))

    def submit(self, allocation: Allocation) -> str:
        placement = self._placer.place(allocation.task)
        write_environment(allocation.execution, os.environ, allocation.task["settings"]["export"])
        if placement.hosts and not set(placement.hosts) & set(allocation.avoided):
            with suppress(Refused):  # those hosts may lack something else that it asks for
                return self._oarsub(allocation, placement)
        return self._oarsub(allocation, placement._replace(hosts=()))

    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        jobs = read_jobs([submission for _, submission in submitted])
        self._placer.observe(jobs, submitted)
        # Of a job and its resubmissions, the newest stands for them all.
        by_word = {word: job for job in jobs for word in job.words}
        found = {e.key: by_word.get(submission["token"]) for e, submission in submitted}
        gone = [s["id"] for e, s in submitted if s["id"] and found[e.key] is None]
        unlisted = self._look_up([key for key in gone if all(job.id != key for job in jobs)])
        statuses = {}
        for execution, submission in submitted:
            job = found[execution.key] or unlisted.get(submission["id"] or "")
            if job and job.has_ended and not job.host:
                job = job._replace(host=_host_on_record(execution, job))
            detail = f"OAR no longer lists job {submission['id']}"
            forgotten = JobStatus("ended", submission["id"], detail=detail)
            statuses[execution.key] = job.status() if job else forgotten
        return statuses

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        delete_after_grace(jobs, _oardel)

    def _look_up(self, job_ids: Sequence[str]) -> dict[str, OarJob]:
        """What has become of jobs that the listing leaves out. OAR 2 leaves out none."""
        if not job_ids or self._is_oar_2:
            return {}
        newest = read_unlisted(job_ids)
        ended = [job.id for job in newest.values() if job.has_ended]
        endings = read_endings(ended) if ended else {}
        return {key: endings.get(job.id, job) for key, job in newest.items()}

    def _oarsub(self, allocation: Allocation, placement: Placement) -> str:
        answer = call(oarsub_line(allocation, placement, allows_colon=self._is_oar_2))
        # Whatever its exit status: with the server down it fails, but the job is in the queue.
        if found := re.search(r"^OAR_JOB_ID=([1-9]\d*)\s*$", answer.stdout, re.MULTILINE):
            self._placer.count(allocation, placement)
            return found[1]
        said = re.sub(_ROUTINE_NOTICE, "", f"{answer.stderr}\n{answer.stdout}")
        message = f"oarsub: {one_line(said) or 'printed no job id'}"
        if re.search(_NO_ANSWER, message) or answer.returncode == 0:
            raise Unreachable(message)
        if re.search(_FULL, message):
            raise TryLater(message)
        raise refusal(message, allocation.task, _SUSPECTS)

    def _missing_hosts(self, site: StageSite[OarSettings]) -> list[str]:
        settings = self.settings(site)
        if not (names := settings["prefer_hosts"]):
            return []
        where = site.where("prefer_hosts")
        try:
            layout = self._placer.layout(settings)
        except Unreachable as error:
            return [f"{where}: cannot check these hosts: {error}"]
        return [
            f'{where}: OAR has no host "{name}" with GPUs; remove or rename it'
            for name in names
            if not any(is_named(address, name) and gpus for address, gpus in layout.items())
        ]

    @cached_property
    def _is_oar_2(self) -> bool:
        with suppress(Unreachable):
            return bool(re.search(r"version\s*:\s*2\.", call(["oarsub", "--version"]).stdout))
        return False


def _host_on_record(execution: Execution, job: OarJob) -> str:
    """OAR 3 names no host, and so does not tell a dead node's job from one that never ran."""
    history = record["history"] if (record := execution.record()) else []
    return next((attempt["host"] for attempt in history if attempt["job_id"] == job.id), "")


def _oardel(statuses: Sequence[JobStatus]) -> None:
    if ids := [status.id for status in statuses if status.id]:
        answer = call(["oardel", *ids])
        complaints = re.sub(r"(?m)^.*already killed.*$", "", answer.stderr)
        if answer.returncode and complaints.strip():
            raise Unreachable(f"oardel: {one_line(complaints)}")


BACKEND = OarBackend
