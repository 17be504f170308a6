"""What a scheduler may answer: a job's status, a refusal, or nothing."""

from __future__ import annotations

from typing import Literal, NamedTuple

from expgrid.store.execution import Execution
from expgrid.store.record_schema import Outcome, Submission

Submitted = tuple[Execution, Submission]


class JobStatus(NamedTuple):
    state: Literal["queued", "running", "unknown", "ended"]
    id: str | None = None
    host: str = ""
    detail: str = ""
    """Why it waits, or how it ended, for the user."""
    outcome: Outcome | None = None
    """For an ended job, what the scheduler did to it, if it says."""
    unwatched_at: float | None = None
    """The time of the query, for a job that may have ended with no runner to see it."""
    code: str = ""
    """The scheduler's own name for why it waits, for the back end's `after_poll`."""
    has_failed: bool = False
    """For an ended job, whether the scheduler says that it exited with an error."""


class Refused(Exception):
    """The scheduler will never take this request. The text is for the user."""


class TryLater(Exception):
    """The scheduler has certainly not taken the request, but may later."""


class Unreachable(Exception):
    """The scheduler did not answer. A request may or may not have been taken."""
