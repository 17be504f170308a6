"""Read oarstat's JSON, in the dialects of OAR 2.5 and OAR 3."""

from __future__ import annotations

import json
import os
import pwd
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from expgrid.backends.answers import JobStatus, Unreachable
from expgrid.backends.commands import call, one_line
from expgrid.backends.oar.node import RESUBMIT_STATUS
from expgrid.backends.oar.oarsub import sql_list
from expgrid.store.record_schema import Outcome, Submission

_QUEUED = ("Waiting", "Hold", "toAckReservation", "toLaunch", "Launching")
_ACTIVE = (*_QUEUED, "Running", "Suspended", "Resuming", "Finishing")
# Any other state, also one that a later OAR adds, is taken for a job that goes on.
_ENDED = ("Terminated", "Error")
_KILLS: dict[str, tuple[Outcome, str]] = {
    "WALLTIME": ("timeout", "was killed at its walltime"),
    "BESTEFFORT_KILL": ("preempted", "was evicted"),
}
_ROUTINE_EVENTS = ("SWITCH_INTO_", "CHECKPOINT", "SCHEDULER_PRIORITY_", "HOLD_", "RESUME_JOB")
_CLOCK_SKEW_SECONDS = 86400

Events = dict[str, str]
"""A description for each type of event, oldest first."""


class OarJob(NamedTuple):
    id: str
    state: str
    words: frozenset[str] = frozenset()
    """Of its command. A submission's token is among them, also after a resubmission."""
    owner: str = ""
    queue: str = ""
    properties: str = ""
    host: str = ""
    resources: tuple[str, ...] = ()
    message: str = ""
    expected_start: int = 0
    wait_status: int | None = None
    events: Events | None = None
    gpus: int | None = None
    """Known only for a job that we have just submitted."""

    @property
    def has_ended(self) -> bool:
        return self.state in _ENDED

    @property
    def is_queued(self) -> bool:
        return self.state in _QUEUED

    def status(self) -> JobStatus:
        if self.has_ended:
            outcome, ending = self._ending()
            status = JobStatus("ended", self.id, self.host, f"OAR job {self.id} {ending}", outcome)
            has_failed = self.state == "Error" or bool(self.wait_status)
            return status._replace(has_failed=has_failed and outcome is None)
        if not self.is_queued:
            detail = "" if self.state == "Running" else self.state
            return JobStatus("running", self.id, self.host, detail)
        detail = f"{self.state} in queue {self.queue}" if self.queue else self.state
        if self.state == "Waiting" and self.expected_start > time.time():
            detail += time.strftime(", to start %b %d %H:%M", time.localtime(self.expected_start))
        return JobStatus("queued", self.id, "", detail)

    def _ending(self) -> tuple[Outcome | None, str]:
        events = self.events or {}
        if kill := next((kill for event, kill in _KILLS.items() if event in events), None):
            return kill
        if (request := events.get("FRAG_JOB_REQUEST")) is not None:  # comes with every kill
            if not request.startswith("User oar "):
                return "cancelled", f"was deleted: {request}"
            # OAR does so when the job's node is declared Absent or Dead.
            return "preempted" if self.host else None, "was deleted by OAR itself"
        if self.wait_status == RESUBMIT_STATUS << 8:
            return "preempted", "ended, and its task goes on"
        if faults := [event for event in events if not event.startswith(_ROUTINE_EVENTS)]:
            return None, f"ended with {faults[-1]}: {one_line(events[faults[-1]])}"
        if self.wait_status is None:
            return None, f"ended in state {self.state}: {self.message}" if self.message else "ended"
        if number := self.wait_status & 0x7F:
            return None, f"was killed by signal {number}"
        return None, f"ended with exit status {self.wait_status >> 8}"


def user_name() -> str:
    return pwd.getpwuid(os.getuid()).pw_name


def read_jobs(submissions: Sequence[Submission]) -> list[OarJob]:
    """These submissions' jobs, their resubmissions and the user's other live jobs, oldest first."""
    ids = sorted(int(submission["id"]) for submission in submissions if submission["id"])
    clauses = [
        f"job_user = {sql_list([user_name()])} AND state IN ({sql_list(_ACTIVE)})",
        # OAR 2.5 answers a query that failed as it answers one that found nothing.
        "job_id = (SELECT MAX(job_id) FROM jobs)",
    ]
    if ids:
        chains = f"SELECT array_id FROM jobs WHERE job_id IN ({', '.join(map(str, ids))})"
        clauses.append(f"job_id >= {ids[0]} AND array_id IN ({chains})")
    clauses += [
        f"submission_time > {int(submission['time']) - _CLOCK_SKEW_SECONDS}"
        f" AND command LIKE {sql_list(['%' + submission['token'] + '%'])}"
        for submission in submissions
        if not submission["id"]
    ]
    where = " OR ".join(f"({clause})" for clause in clauses)
    answer = ask(["oarstat", "--full", "--json", f"--sql=({where})"])
    if answer is None and ids:
        raise Unreachable("oarstat printed nothing")
    return parse_jobs({} if answer is None else answer)


def parse_jobs(answer: Any) -> list[OarJob]:
    try:
        return sorted((_job(key, row) for key, row in answer.items()), key=lambda job: int(job.id))
    except (AttributeError, LookupError, TypeError, ValueError):
        raise Unreachable("oarstat's answer is not a table of jobs") from None


def read_unlisted(job_ids: Sequence[str]) -> dict[str, OarJob]:
    """For each job that OAR 3 does not list, the newest of it and its resubmissions, if known.

    A resubmission is a copy that keeps the old job's stop time, which hides it from every listing
    until it is scheduled. Only --state finds it. The first job's id names the chain, as an array.
    """
    rows = _table(["oarstat", "--full", "--json", *_each(job_ids)])
    newest = {}
    for job_id in job_ids:
        row = rows.get(job_id, {})
        chain = ["oarstat", "--state", "--json", f"--array={row.get('array_id') or job_id}"]
        # A resubmission that is itself hidden has no row to name its chain.
        if states := _table(chain) or _table(["oarstat", "--state", "--json", f"--job={job_id}"]):
            last = max(states, key=int)
            newest[job_id] = OarJob(last, states[last], queue=row.get("queue_name", ""))
    return newest


def read_endings(job_ids: Sequence[str]) -> dict[str, OarJob]:
    """OAR 3 lists only live jobs, but keeps events. They only add the reason for an ending."""
    with suppress(Unreachable, AttributeError, LookupError, TypeError):
        answer = ask(["oarstat", "--events", "--json", *_each(job_ids)])
        return {key: OarJob(key, "Error", events=_events(rows)) for key, rows in answer.items()}
    return {}


def ask(command: Sequence[str]) -> Any:
    """The JSON that one of OAR's commands prints, or None if it prints nothing."""
    answer = call(command, {k: v for k, v in os.environ.items() if k != "FORCE_COLOR"})
    if answer.returncode:
        reason = one_line(answer.stderr)[-300:] or f"exit status {answer.returncode}"
        raise Unreachable(f"{command[0]} failed: {reason}")
    try:
        return json.loads(answer.stdout) if answer.stdout.strip() else None
    except ValueError:
        raise Unreachable(f"{command[0]}'s answer is not JSON") from None


def _each(job_ids: Sequence[str]) -> list[str]:
    return [f"--job={job_id}" for job_id in job_ids]


def _table(command: Sequence[str]) -> dict[str, Any]:
    answer = ask(command) or {}
    if not isinstance(answer, dict) or not all(map(str.isdecimal, answer)):
        raise Unreachable("oarstat's answer is not a table of jobs")
    return answer


def _job(key: str, row: dict[str, Any]) -> OarJob:
    def text(*names: str) -> str:
        return next((str(row[name]) for name in names if row.get(name) is not None), "")

    return OarJob(
        id=key,
        state=row["state"],
        words=frozenset(re.findall(r"\w+", text("command"))),
        owner=text("owner", "user"),
        queue=text("queue", "queue_name"),
        properties=text("properties"),
        host=next(iter(row.get("assigned_network_address") or ()), ""),
        resources=tuple(map(str, row.get("assigned_resources") or ())),
        message=one_line(text("message")),
        expected_start=int(text("scheduledStart") or 0),
        wait_status=int(text("exit_code")) if text("exit_code") else None,
        events=_events(row.get("events") or ()),
    )


def _events(rows: Sequence[dict[str, Any]]) -> Events:
    return {row["type"]: row.get("description") or "" for row in rows}
