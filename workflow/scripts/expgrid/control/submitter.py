"""Hand an execution to its scheduler, or take its job back. What was refused is not asked again."""

from __future__ import annotations

import json
import os
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from expgrid.backends.answers import JobStatus, Refused, Submitted, TryLater
from expgrid.backends.api import Scheduler
from expgrid.backends.packed import take_back
from expgrid.backends.registry import scheduler_named
from expgrid.backends.requests import Allocation
from expgrid.store import verdict
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Record, Submission, TaskFile
from expgrid.store.team import Member, Team

# A launch may last for days, and a site may have mended what it refused for.
_REFUSAL_HOLDS_SECONDS = 600
_REQUEST = (
    *("backend", "settings", "origins", "sbatch"),
    *("nodes", "gpus", "gpu_type", "gpu_mem", "cpus", "time", "pack"),
)

Send = Callable[[Allocation, Submission], str | None]
"""Writes the submission down and hands it over. Returns the job's id, if it has a job."""


class Route(NamedTuple):
    avoided: Sequence[Sequence[str]]
    """The hosts to keep off; then those to ask with if that is refused, and so on."""
    otherwise: Record | None = None
    """The record to put back if all of these are refused."""


class Submitter:
    def __init__(self) -> None:
        self._refusals: dict[str, tuple[str, float]] = {}
        """By request: the scheduler's words, and until when they hold."""
        self._refused_late: dict[tuple[str, str], set[str]] = defaultdict(set)
        """The tasks, by request and words."""

    def submit(
        self,
        execution: Execution,
        task: TaskFile,
        after: Sequence[str],
        route: Route | None,
        send: Send | None = None,
    ) -> str | None:
        """Returns the job's id, unless it has none or is refused. Raises TryLater or Unreachable.

        With no `route`, the job is never withdrawn: others may come to wait for its id.
        """
        team, mem = Team.of(execution), execution.required_record()["mem"]
        shape = (team and team.open_round()) or [[Member(execution, task, mem)]]
        refusal = ""
        for avoided in route.avoided if route else [()]:
            allocation = Allocation(os.urandom(8).hex(), shape, after, avoided)
            try:
                return self._ask(allocation, send or _send, is_routed=route is not None)
            except Refused as error:
                refusal = str(error)
        if route and route.otherwise:
            execution.save(route.otherwise)
            return None
        for member in (member for group in shape for member in group):
            if record := member.execution.record():
                verdict.conclude(member.execution, record, member.task, "submit", refusal)
        if team:
            team.wind_up()
        return None

    def note_verdict(self, execution: Execution, task: TaskFile, record: Record) -> None:
        """A job may be accepted and refused later. If two are, in the same words, so will more."""
        # Only where hosts have names does a record tell their refusals from the scheduler's.
        is_schedulers = scheduler_named(task["backend"]).can_avoid_hosts and not task["team"]
        if record["reason"] == "submit" and is_schedulers and "refused_by" not in record:
            request = _request(Allocation("", [[Member(execution, task, record["mem"])]]))
            (tasks := self._refused_late[request, record["detail"]]).add(execution.key)
            if len(tasks) > 1 and not self._refusal_of(request):
                self._remember(request, record["detail"])

    def _ask(self, allocation: Allocation, send: Send, *, is_routed: bool) -> str | None:
        if words := self._refusal_of(request := _request(allocation)):
            raise Refused(words)
        try:
            return send(allocation, _submission(allocation, is_routed=is_routed))
        except Refused as refusal:
            self._remember(request, str(refusal))
            raise

    def _refusal_of(self, request: str) -> str | None:
        words, until = self._refusals.get(request, (None, 0))
        return words if time.monotonic() < until else None

    def _remember(self, request: str, words: str) -> None:
        self._refusals[request] = words, time.monotonic() + _REFUSAL_HOLDS_SECONDS


def withdraw(scheduler: Scheduler, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
    """Delete these queued jobs, so that their tasks are submitted anew. Raises Unreachable."""
    unstarted = [
        (execution, status)
        for execution, status in jobs
        if execution.runner_presence() == "gone" and execution.state() == "queued"
    ]
    for execution, _ in unstarted:
        execution.save_submission(None)  # from now on, its job would exit at once
    if unstarted:
        scheduler.cancel(unstarted)


def withdraw_from_packs(submitted: Sequence[Submitted]) -> None:
    """Likewise, for those that still wait for a pack."""
    for execution in take_back(submitted):
        execution.save_submission(None)


def _request(allocation: Allocation) -> str:
    """All that a scheduler is asked for, without the names of the tasks."""
    groups = [
        [len(group), group[0].mem, *map(dict(group[0].task).get, _REQUEST)]
        for group in allocation.shape
    ]
    return json.dumps([groups, allocation.avoided])


def _submission(allocation: Allocation, *, is_routed: bool) -> Submission:
    submission: Submission = {
        "backend": allocation.task["backend"],
        "token": allocation.token,
        "id": None,
        "time": time.time(),
        "is_chained": bool(allocation.after),
    }
    if is_routed:
        submission["avoided"] = list(allocation.avoided)
    return submission


def _send(allocation: Allocation, submission: Submission) -> str:
    def note(submission: Submission | None) -> None:
        for group in allocation.shape:
            for member in group:
                member.execution.save_submission(submission)

    note(submission)
    try:
        submission["id"] = job_id = scheduler_named(submission["backend"]).submit(allocation)
    except (TryLater, Refused):
        note(None)
        raise
    note(submission)
    return job_id
