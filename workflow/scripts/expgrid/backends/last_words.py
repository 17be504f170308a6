"""A job has left the queue, and what its runner wrote last may not show here yet."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from expgrid.backends.answers import JobStatus
from expgrid.backends.packed import is_packed
from expgrid.store.execution import Execution
from expgrid.store.lateness import file_delay
from expgrid.store.patience import Patience
from expgrid.store.record_schema import Record, Submission, has_verdict

EndedJob = tuple[Execution, Submission, JobStatus]
_LOOK_SECONDS = 0.2
_LONGEST_PAUSE_SECONDS = 5


class LastWords:
    def __init__(self) -> None:
        self._patience: dict[tuple[str, str], Patience] = defaultdict(Patience)

    def are_awaited(self, execution: Execution, submission: Submission, job: JobStatus) -> bool:
        """The site's `file_delay` runs from the first time that this is asked of a job."""
        if has_verdict(record := execution.record()):
            return False
        is_late = not _is_the_end_known(execution, record, submission, job) and not (
            self._patience[execution.key, submission["token"]].has_run_out(file_delay(execution))
        )
        holder = execution.lease().holder()
        return holder.is_in_doubt() or (is_late and not holder.is_beating())

    def forget(self, execution: Execution, submission: Submission) -> None:
        """It is live after all. A packed task goes through many jobs under one token."""
        self._patience.pop((execution.key, submission["token"]), None)

    def wait_for(self, jobs: Sequence[EndedJob]) -> None:
        """Until each has shown its last words, is found at work, or has had its time."""
        while jobs := [job for job in jobs if self.are_awaited(*job)]:
            time.sleep(min(_LOOK_SECONDS * len(jobs), _LONGEST_PAUSE_SECONDS))


def _is_the_end_known(
    execution: Execution, record: Record | None, submission: Submission, job: JobStatus
) -> bool:
    if record is None:
        return False
    last = record["history"][-1] if record["history"] else None
    # Under one ticket, a later attempt may have followed in any pack.
    if record["state"] == "queued" and not is_packed(submission):
        was_interrupted = (
            last and last["job"] == submission["token"] and last["outcome"] == "preempted"
        )
        if record["handed_back"] == submission["token"] or was_interrupted:
            return True
    if job.outcome not in (None, "preempted"):
        return True
    # A runner that leaves the next attempt to us exits with an error too.
    with suppress(PermissionError):  # an earlier release kept a colleague's private
        if job.has_failed and (task := execution.task_if_kept()):
            return not (task["slices"] > 1 or task["retries"] or task["team"])
    return False
