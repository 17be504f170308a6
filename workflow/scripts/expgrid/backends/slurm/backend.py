"""Submit, follow and cancel Slurm jobs, and tell a refusal from silence."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from expgrid.backends.answers import JobStatus, Submitted, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.commands import delete_after_grace, one_line, refusal
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.backends.slurm.client import ask, fields, is_passing, is_too_early, run
from expgrid.backends.slurm.gpu_request import own_options
from expgrid.backends.slurm.options_check import check_options, check_variables
from expgrid.backends.slurm.pending import PendingReasons, is_beyond_a_limit
from expgrid.backends.slurm.sbatch import job_name, sbatch_line
from expgrid.backends.slurm.settings import SlurmSettings
from expgrid.backends.slurm.squeue import SlurmJob, read_accounts, read_queue
from expgrid.backends.slurm.team_placement import NOT_APART, TeamPlacement, on_one_node
from expgrid.errors import UserError, describe
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Submission

_RESOURCES = ("gpus", "gpu_type", "cpus", "mem")
_SUSPECTS = {
    r"(unrecognized|invalid) option|requires an argument|mutually exclusive": (
        "extra",
        "sbatch",
    ),
    r"WallDuration|time ?limit": ("time",),
    r"PartitionConfig": ("time", *_RESOURCES, "partition"),
    r"account.*combination|InvalidAccount|AccountNotAllowed": ("account",),
    r"partition": ("partition",),
    r"memory": ("mem",),
    r"qos": ("qos",),
    r"feature": ("constraint",),
    r"node name": ("exclude",),
    r"gres": ("gpus", "gpu_type", "gpu_option"),
    r"node configuration|processors": (*_RESOURCES, "constraint", "exclude"),
    r"account": ("account",),
    r"": ("extra", "sbatch"),
}
_LIFT_EVERY_SECONDS = 0.5
_LIFT_TRIES = 10


class SlurmBackend(Scheduler):
    name = "slurm"
    job_variable = "SLURM_JOB_ID"
    can_run_teams = True
    can_span_nodes = True
    can_pass_sbatch_options = True
    can_chain = True
    can_pack = True
    step_launcher = "srun"
    placement_settings = ("partition", "constraint", "exclude")
    gpu_settings = ("gpu_option", "gpu_type", "partition")
    requeue_setting = "requeue"
    can_avoid_hosts = True

    def __init__(self) -> None:
        self._after_key: str | None = None
        self._after_any: list[str] | None = None
        self._own_tokens: set[str] = set()
        self._lifts: dict[str, tuple[int, float]] = {}
        self._submitters: dict[str, int] = {}
        self._pending, self._placement = PendingReasons(), TeamPlacement()

    def validate(self, requests: Sequence[TaskRequest[SlurmSettings]]) -> list[str]:
        if not shutil.which("sbatch"):
            raise UserError("--profile slurm: sbatch is not on PATH; launch from a login node")
        check_options(requests)
        return check_variables()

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
            shares_a_node = len(allocation.shape) > 1 and not self._placement.fits_apart(allocation)
            request = on_one_node(allocation) if shares_a_node else allocation
        except Unreachable as error:
            raise TryLater(str(error)) from None
        answer = run(*sbatch_line(request, after_any))
        if found := re.search(r"^(\d+)(;.*)?$", answer.stdout, re.MULTILINE):
            return found[1]
        message = one_line(f"{answer.stderr}\n{answer.stdout}") or "sbatch printed no job id"
        if is_passing(message) or answer.returncode == 0:
            raise Unreachable(message)
        if is_too_early(message) or (allocation.after and "Job dependency problem" in message):
            raise TryLater(message)
        if shares_a_node:
            message = f"{NOT_APART}, nor one for all of them: {message}"
        raise refusal(message, allocation.task, _SUSPECTS)

    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        # Colleagues who share a results folder must see each other's jobs.
        submitters = {e.key: self._submitter(e, submission) for e, submission in submitted}
        queue = read_queue({os.getuid(), *submitters.values()})
        if self._after_any:
            going_on = {_base_id(job.id) for job in queue if not job.has_ended}
            self._after_any = [job_id for job_id in self._after_any if job_id in going_on]
        queue = _whole_jobs(queue)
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
        statuses = {}
        for execution, submission in submitted:
            account = accounts.get(submission["id"] or "")
            job = jobs[execution.key] or (account if account and account.has_ended else None)
            if job is None and submitters[execution.key] != os.getuid() and self._hides_jobs:
                detail = "another user submitted it, and this Slurm hides others' jobs"
                statuses[execution.key] = JobStatus("unknown", submission["id"], detail=detail)
            else:
                statuses[execution.key] = _status(execution, submission, job)
        return statuses

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        delete_after_grace(jobs, _scancel)

    def after_poll(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> list[str]:
        self._pending.note(status for _, status in statuses)
        repeated = [pair for pair in statuses if self._pending.is_repeated(pair[1])]
        # Judged first, since the members of a team have one job.
        doomed = {status.id for _, status in repeated if self._pending.never_starts(status)}
        for execution, status in repeated:
            if status.id in doomed:
                self.cancel([(execution, status)])
                message = f"Slurm would never start jobs that ask for this, {status.detail}"
                detail = str(refusal(message, execution.task(), _SUSPECTS))
                record_lost_ending(
                    execution, JobStatus("ended", status.id, detail=detail, outcome="submit")
                )
            elif re.fullmatch(r"launch.failed.requeued.held", status.code):
                with suppress(Unreachable):  # Slurm holds a job whose node failed as it started
                    run("scontrol", "release", status.id or "")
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
            if ids := [job.id for job in queue if job.is_queued and job.token in finished]:
                run("scancel", *ids)

    @cached_property
    def _hides_jobs(self) -> bool:
        private = fields(ask("scontrol", "show", "config")).get("PrivateData", "")
        return "jobs" in private.split(",")

    def _submitter(self, execution: Execution, submission: Submission) -> int:
        """Looked up once, or each poll would cost the file server a call for each job."""
        if (token := submission["token"]) not in self._submitters:
            try:
                self._submitters[token] = os.stat(execution.file("submission.json")).st_uid
            except FileNotFoundError:  # its job has just ended
                return os.getuid()
            except OSError as error:
                raise Unreachable(describe(error)) from None
        return self._submitters[token]

    def _jobs_to_wait_for(self) -> list[str]:
        if self._after_key and self._after_any is None:
            others = [job for job in read_queue([os.getuid()]) if job.token not in self._own_tokens]
            named = (job for job in others if self._after_key in job.name and not job.has_ended)
            self._after_any = sorted({_base_id(job.id) for job in named})
        return self._after_any or []


def _whole_jobs(queue: list[SlurmJob]) -> list[SlurmJob]:
    """A heterogeneous job's first component speaks for all, unless another can never start.

    Live jobs come last, to win over the revoked twins that they have in a federation.
    """
    obstacles = {_base_id(job.id): job.reason for job in queue if is_beyond_a_limit(job.reason)}
    return [
        job._replace(reason=obstacles.get(_base_id(job.id), job.reason))
        for job in sorted(queue, key=lambda job: not job.has_ended)
        if not re.search(r"\+[1-9]", job.id)
    ]


def _status(execution: Execution, submission: Submission, job: SlurmJob | None) -> JobStatus:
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


def _asks_for_a_start_time(execution: Execution) -> bool:
    """Until it has run; after that, the only reason to wait for a time is a requeue."""
    task, record = execution.task(), execution.record()
    submission, history = execution.submission(), record["history"] if record else []
    has_run = submission is not None and any(a["job"] == submission["token"] for a in history)
    return not has_run and any(option.startswith(("--begin", "-b")) for option in own_options(task))


def _scancel(statuses: Sequence[JobStatus]) -> None:
    if ids := sorted({status.id for status in statuses if status.id}):
        said = run("scancel", *ids).stderr
        if is_passing(said) or "permission denied" in said:
            raise Unreachable(said)


def _lift_requeue_delay(job_id: str) -> bool:
    """A node refuses a job that starts in the very second in which it revoked its last start."""
    with suppress(Unreachable):
        return run("scontrol", "update", f"JobId={job_id}", "StartTime=now+1").returncode == 0
    return False


BACKEND = SlurmBackend
