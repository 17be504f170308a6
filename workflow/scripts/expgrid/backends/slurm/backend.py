"""Submit, follow and cancel Slurm jobs, and tell a refusal from silence."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from expgrid.backends.answers import JobStatus, Submitted, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.commands import call, delete_after_grace, one_line, refusal
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.backends.slurm.sbatch import job_name, sbatch_line
from expgrid.backends.slurm.settings import SlurmSettings
from expgrid.backends.slurm.squeue import SlurmJob, read_accounts, read_queue
from expgrid.errors import UserError
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Submission

_NOT_NOW = r"MaxSubmit|GrpSubmit|temporarily|Job dependency problem|configuration source"
_NO_ANSWER = (
    r"Unable to contact|timed out|Zero Bytes|Connection refused|standby mode|[Mm]unge"
    r"|Communication|Unexpected message|Transport endpoint|authentication error"
)
# Slurm accepts such jobs and then keeps them pending for ever.
_NEVER_STARTS = (
    r"Partition(TimeLimit|NodeLimit|Config)|(QOS|Assoc)(Max\w+Per(Job|Node)\w*|Min\w+)"
    r"|Invalid(QOS|Account)|(QOS|Account)NotAllowed"
)
_RESOURCES = ("gpus", "gpu_type", "cpus", "mem")
_SUSPECTS = {
    r"unrecognized option|invalid option|requires an argument": ("extra", "sbatch"),
    r"WallDuration|time ?limit": ("time",),
    r"PartitionConfig": ("time", *_RESOURCES, "partition"),
    r"account.*combination|InvalidAccount|AccountNotAllowed": ("account",),
    r"partition": ("partition",),
    r"memory": ("mem",),
    r"qos": ("qos",),
    r"feature": ("constraint",),
    r"node name": ("exclude",),
    r"gres": ("gpus", "gpu_type"),
    r"node configuration|processors": (*_RESOURCES, "constraint", "exclude"),
    r"account": ("account",),
    r"": ("extra", "sbatch"),
}
_UNSUPPORTED = r"--(array|clusters?|wait|wrap|test-only)(=.*)?|-[aMW].*"
_LIFT_EVERY_SECONDS = 0.5
_LIFT_TRIES = 10


class SlurmBackend(Scheduler):
    name = "slurm"
    job_variable = "SLURM_JOB_ID"
    can_run_teams = True
    can_span_nodes = True
    can_pass_sbatch_options = True
    can_chain = True
    placement_settings = ("partition", "constraint", "exclude")
    gpu_settings = ("gpu_type", "partition")
    requeue_setting = "requeue"
    can_avoid_hosts = True

    def __init__(self) -> None:
        self._after_key: str | None = None
        self._after_any: list[str] | None = None
        self._own_tokens: set[str] = set()
        self._lifts: dict[str, tuple[int, float]] = {}

    def validate(self, requests: Sequence[TaskRequest[SlurmSettings]]) -> list[str]:
        if not shutil.which("sbatch"):
            raise UserError("--profile slurm: sbatch is not on PATH; launch from a login node")
        for request in requests:
            is_budget = request.task.stage.settings.on_timeout == "done"  # it is in the version
            refused = f"{_UNSUPPORTED}|--time(-min)?(=.*)?|-t.*" if is_budget else _UNSUPPORTED
            for key, options, where in (
                ("extra", request.site.settings.extra, request.site.where),
                ("sbatch", request.resources.sbatch, request.where),
            ):
                if option := next((o for o in options if re.fullmatch(refused, o)), None):
                    problem = f"expgrid cannot follow a job with {option}; remove it"
                    raise UserError(f"{where(key)}: {problem}")
        return []

    def wait_for_others(self, name_part: str, own_tokens: Collection[str]) -> list[str]:
        self._after_key, self._own_tokens = name_part, set(own_tokens)
        return self._jobs_to_wait_for()

    def settings(self, site: StageSite[SlurmSettings]) -> dict[str, Any]:
        return site.settings.model_dump()

    def preview(self, allocation: Allocation) -> str:
        return shlex.join(sbatch_line(allocation, self._after_any or ()))

    def submit(self, allocation: Allocation) -> str:
        try:
            after_any = self._jobs_to_wait_for()
        except Unreachable as error:
            raise TryLater(str(error)) from None
        answer = call(sbatch_line(allocation, after_any))
        if found := re.search(r"^(\d+)(;.*)?$", answer.stdout, re.MULTILINE):
            return found[1]
        message = one_line(answer.stderr + answer.stdout) or "sbatch printed no job id"
        if re.search(_NO_ANSWER, message) or answer.returncode == 0:
            raise Unreachable(message)
        if re.search(_NOT_NOW, message) and (allocation.after or "dependency" not in message):
            raise TryLater(message)
        raise refusal(message, allocation.task, _SUSPECTS)

    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        # Colleagues who share a results folder must see each other's jobs.
        queue = read_queue({os.getuid(), *(_submitter(execution) for execution, _ in submitted)})
        if self._after_any:
            going_on = {_base_id(job.id) for job in queue if not job.has_ended}
            self._after_any = [job_id for job_id in self._after_any if job_id in going_on]
        # Of a heterogeneous job's components, the first speaks for all.
        queue = [job for job in queue if not re.search(r"\+[1-9]", job.id)]
        by_token = {job.token: job for job in queue}
        by_id = {_base_id(job.id): job for job in queue}
        jobs: dict[str, SlurmJob | None] = {}
        for execution, submission in submitted:
            job = by_token.get(submission["token"])
            # A site may rewrite comments, and ids start again when Slurm is reinstalled.
            if job is None and (same_id := by_id.get(submission["id"] or "")):
                job = same_id if same_id.name == job_name(execution.task()["label"]) else None
            jobs[execution.key] = job
        gone = [s["id"] for e, s in submitted if s["id"] and jobs[e.key] is None]
        accounts = read_accounts(gone) if gone else {}
        return {
            e.key: _status(e, s, jobs[e.key], accounts.get(s["id"] or "")) for e, s in submitted
        }

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        delete_after_grace(jobs, _scancel)

    def after_poll(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> list[str]:
        for execution, status in statuses:
            if re.fullmatch(_NEVER_STARTS, status.code):
                self.cancel([(execution, status)])
                message = f"Slurm would never start jobs that ask for this, {status.detail}"
                detail = str(refusal(message, execution.task(), _SUSPECTS))
                record_lost_ending(
                    execution, JobStatus("ended", status.id, detail=detail, outcome="submit")
                )
            elif re.fullmatch(r"launch.failed.requeued.held", status.code):
                with suppress(Unreachable):  # Slurm holds a job whose node failed as it started
                    call(["scontrol", "release", status.id or ""])
            elif status.code == "BeginTime" and not _asks_for_a_start_time(execution):
                _lift_requeue_delay(status.id or "")
        return []

    def after_hand_back(self, execution: Execution, submission: Submission) -> bool:
        """The delay can be lifted only once the job is pending again, so try a few times."""
        if not submission["id"] or not execution.task()["settings"]["requeue"]:
            return True
        tries, last = self._lifts.get(execution.key, (0, 0.0))
        if time.monotonic() - last < _LIFT_EVERY_SECONDS:
            return False
        self._lifts[execution.key] = tries + 1, time.monotonic()
        if is_over := _lift_requeue_delay(submission["id"]) or tries >= _LIFT_TRIES:
            del self._lifts[execution.key]
        return is_over

    def cleanup(self, sites: Sequence[StageSite[Any]], finished: Collection[str]) -> None:
        """A job that is preempted just after its task is done gets requeued, for nothing."""
        with suppress(Unreachable):
            queue = read_queue([os.getuid()]) if finished else []
            if ids := [job.id for job in queue if job.state == "PENDING" and job.token in finished]:
                call(["scancel", *ids])

    def _jobs_to_wait_for(self) -> list[str]:
        if self._after_key and self._after_any is None:
            others = [job for job in read_queue([os.getuid()]) if job.token not in self._own_tokens]
            named = (job for job in others if self._after_key in job.name and not job.has_ended)
            self._after_any = sorted({_base_id(job.id) for job in named})
        return self._after_any or []


def _status(
    execution: Execution, submission: Submission, job: SlurmJob | None, account: SlurmJob | None
) -> JobStatus:
    job = job or (account if account and account.has_ended else None)
    if job is None:
        return JobStatus(
            "ended", submission["id"], detail=f"Slurm no longer knows job {submission['id']}"
        )
    status = job._replace(id=_base_id(job.id)).status()
    if status.state == "ended" and status.outcome in (None, "cancelled"):
        # Without cgroups Slurm reports a memory kill only in the job's log.
        log = "\n".join(files.tail(execution.file(RUNNER_LOG), 20))
        if re.search(rf"\b{status.id}\b.*exceeded memory limit|oom.kill.*\b{status.id}\b", log):
            return status._replace(outcome="oom", detail=f"Slurm job {status.id} ran out of memory")
    return status


def _base_id(job_id: str) -> str:
    """Without an array's index or a heterogeneous job's component."""
    return re.split(r"[_+]", job_id)[0]


def _submitter(execution: Execution) -> int:
    with suppress(OSError):
        return os.stat(execution.file("submission.json")).st_uid
    return os.getuid()


def _asks_for_a_start_time(execution: Execution) -> bool:
    """Until it has run; after that, the only reason to wait for a time is a requeue."""
    task, record = execution.task(), execution.record()
    options = (*task["settings"]["extra"], *task["sbatch"])
    submission, history = execution.submission(), record["history"] if record else []
    has_run = submission is not None and any(a["job"] == submission["token"] for a in history)
    return not has_run and any(option.startswith(("--begin", "-b")) for option in options)


def _scancel(statuses: Sequence[JobStatus]) -> None:
    if ids := sorted({status.id for status in statuses if status.id}):
        answer = call(["scancel", *ids])
        if re.search(_NO_ANSWER, answer.stderr):
            raise Unreachable(one_line(answer.stderr))


def _lift_requeue_delay(job_id: str) -> bool:
    """A node refuses a job that starts in the very second in which it revoked its last start."""
    with suppress(Unreachable):
        return call(["scontrol", "update", f"JobId={job_id}", "StartTime=now+1"]).returncode == 0
    return False


BACKEND = SlurmBackend
