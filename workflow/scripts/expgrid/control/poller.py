"""Ask the schedulers about a launch's jobs, and write down the endings that no runner did."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from expgrid.backends.answers import JobStatus, Submitted, Unreachable
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.last_words import LastWords
from expgrid.backends.queries import by_scheduler, query_all
from expgrid.control.rerouter import Rerouter
from expgrid.control.submitter import withdraw
from expgrid.errors import UserError, describe
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission
from expgrid.store.team import Team


class Poller:
    def __init__(
        self, rerouter: Rerouter, say: Callable[[str], None], say_once: Callable[[str], None]
    ) -> None:
        self._rerouter, self._say, self._say_once = rerouter, say, say_once
        self._last_words = LastWords()

    def ask(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        """One query per scheduler. By execution key; a job that we have taken back has ended."""
        statuses = query_all(submitted)
        for scheduler, group in by_scheduler(submitted).items():
            going_on: list[tuple[Execution, JobStatus]] = []
            misrouted: list[tuple[Execution, JobStatus]] = []
            for execution, submission in group:
                status = statuses[execution.key]
                try:
                    self._note(execution, submission, status)
                except (OSError, UserError) as error:
                    self._say_once(f"cannot follow the jobs just now: {describe(error)}")
                if status.state == "queued" and self._rerouter.needs_another_job(
                    execution, submission
                ):
                    misrouted.append((execution, status))
                    statuses[execution.key] = status._replace(state="ended")
                elif status.state in ("queued", "running"):
                    going_on.append((execution, status))
            try:
                withdraw(scheduler, misrouted)
                for line in scheduler.after_poll(going_on):
                    self._say(line)
            except Unreachable as error:
                self._say_once(f"waiting for an answer: {error}")
        return statuses

    def _note(self, execution: Execution, submission: Submission, status: JobStatus) -> None:
        if status.state == "unknown":
            self._say_once(f"waiting for an answer: {status.detail}")
        elif status.state == "ended":
            self._note_ending(execution, submission, status)
        elif status.id != submission["id"] and (own := _own_copy(execution, submission)):
            own["id"] = submission["id"] = status.id
            execution.save_submission(own)
        self._rerouter.saw_job(execution, submission, status)

    def _note_ending(self, execution: Execution, submission: Submission, job: JobStatus) -> None:
        members = team.executions if (team := Team.of(execution)) else [execution]
        members = [member for member in members if _own_copy(member, submission)]
        # Of each, so that their times run together.
        are_awaited = [self._last_words.are_awaited(m, submission, job) for m in members]
        for member in () if any(are_awaited) else members:
            record_lost_ending(member, job)


def _own_copy(execution: Execution, submission: Submission) -> Submission | None:
    own = execution.submission()
    return own if own and own["token"] == submission["token"] else None
