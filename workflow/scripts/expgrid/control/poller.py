"""Ask the schedulers about a launch's jobs, and write down the endings that no runner did."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from expgrid.backends.answers import JobStatus, Submitted, Unreachable
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.last_words import LastWords
from expgrid.backends.packed import is_packed
from expgrid.backends.queries import by_scheduler, is_a_runner_at_work, query_all
from expgrid.control.rerouter import Rerouter
from expgrid.control.silences import Silences
from expgrid.control.submitter import withdraw, withdraw_from_packs
from expgrid.errors import UserError, describe
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission
from expgrid.store.team import Team


class Poller:
    def __init__(
        self, rerouter: Rerouter, say: Callable[[str], None], say_once: Callable[[str], None]
    ) -> None:
        self._rerouter, self._say, self._say_once = rerouter, say, say_once
        self._last_words, self._silences = LastWords(), Silences()

    def ask(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        """One query per scheduler. By execution key; a job that we have taken back has ended."""
        statuses = query_all(submitted)
        misrouted = set()
        for execution, submission in submitted:
            status = statuses[execution.key]
            try:
                self._note(execution, submission, status)
            except (OSError, UserError) as error:
                self._say_once(f"cannot follow the jobs just now: {describe(error)}")
            if status.state == "queued" and self._rerouter.needs_another_job(execution, submission):
                misrouted.add(execution.key)
        withdraw_from_packs([pair for pair in submitted if pair[0].key in misrouted])
        for scheduler, group in by_scheduler(submitted).items():
            jobs = [(execution, statuses[execution.key]) for execution, _ in group]
            live = [job for job in jobs if job[1].state in ("queued", "running")]
            try:
                withdraw(scheduler, [job for job in live if job[0].key in misrouted])
                for line in scheduler.after_poll([j for j in live if j[0].key not in misrouted]):
                    self._say(line)
            except Unreachable as error:
                self._say_once(f"waiting for an answer: {error}")
        return statuses | {key: statuses[key]._replace(state="ended") for key in misrouted}

    def _note(self, execution: Execution, submission: Submission, status: JobStatus) -> None:
        if status.state in ("queued", "running"):
            self._last_words.forget(execution, submission)
        if status.state == "unknown":
            self._say_once(f"waiting for an answer: {status.detail}")
        elif status.state == "ended":
            self._note_ending(execution, submission, status)
        elif status.id != submission["id"] and not is_packed(submission):
            _note_id(execution, submission, status.id)
        self._rerouter.saw_job(execution, submission, status)
        if status.state != "running":
            self._silences.forget(execution)
        elif self._silences.is_deserted(execution):
            self._say_once(
                f"warning: {execution.task()['label']}: job {status.id} is listed as running, but "
                "its runner shows no life. Unless it is suspended or cut off, delete that job and "
                "launch again; else the launch waits for it to end."
            )

    def _note_ending(self, execution: Execution, submission: Submission, job: JobStatus) -> None:
        if is_packed(submission) and is_a_runner_at_work(execution.lease().holder()):
            return  # the disk was away, and hid both its ticket and its lease
        members = team.executions if (team := Team.of(execution)) else [execution]
        members = [member for member in members if _own_copy(member, submission)]
        # Of each, so that their times run together.
        are_awaited = [self._last_words.are_awaited(m, submission, job) for m in members]
        for member in () if any(are_awaited) else members:
            record_lost_ending(member, job)


def _note_id(execution: Execution, submission: Submission, job_id: str | None) -> None:
    if own := _own_copy(execution, submission):
        own["id"] = submission["id"] = job_id
        execution.save_submission(own)


def _own_copy(execution: Execution, submission: Submission) -> Submission | None:
    own = execution.submission()
    return own if own and own["token"] == submission["token"] else None
