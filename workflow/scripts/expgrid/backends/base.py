"""What the controller asks of a back end. The runner's side is in `expgrid.runner.nodes`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from expgrid.store.execution import Execution
from expgrid.store.formats import FOREIGN_EXECUTOR, Outcome, Submission, TaskFile
from expgrid.store.team import Member

if TYPE_CHECKING:
    from expgrid.grid.model import Resources
    from expgrid.grid.tasks import Task
    from expgrid.project import Project

Submitted = tuple[Execution, Submission]


class Demand(NamedTuple):
    task: Task
    resources: Resources


class JobStatus(NamedTuple):
    state: Literal["queued", "running", "unknown", "ended"]
    id: str | None = None
    host: str = ""
    detail: str = ""
    """Why it waits, or how it ended, in the scheduler's words."""
    outcome: Outcome | None = None
    """For an ended job, what the scheduler did to it, if it says."""
    unwatched_at: float | None = None
    """The time of the query, for an attempt that may have ended with no runner to see it."""


class Order(NamedTuple):
    """One request to a scheduler."""

    execution: Execution
    task: TaskFile
    token: str
    """The runner's second argument. The job must be recognisable by it in a query."""
    mem: int | None
    """Replaces the task's, which it exceeds after running out of memory."""
    after: Sequence[str] = ()
    """Ids of jobs that must succeed first."""
    team: Sequence[Sequence[Member]] = ()
    """For trainers and workers, who get one job between them: those of each request."""


class Refused(Exception):
    """The scheduler will never take this request. The text is for the user."""


class TryLater(Exception):
    """The scheduler has certainly not taken the request, but may later."""


class Unreachable(Exception):
    """The scheduler did not answer. A request may or may not have been taken."""


class Backend:
    """As is, it serves any Snakemake executor plugin, which then does the submitting."""

    name = FOREIGN_EXECUTOR
    default_python = sys.executable
    runs_teams = False

    def admit(self, project: Project, demands: Sequence[Demand]) -> list[str]:
        """Raise UserError for what can never be met. Returns warnings."""
        return []

    def settings(self, project: Project, stage: str) -> dict[str, Any]:
        """What this back end needs to know later; kept in the task file."""
        return {}

    def python(self, project: Project, stage: str) -> str:
        """What {python} becomes, unless the site says."""
        return self.default_python

    def capacity(self, project: Project) -> dict[str, int]:
        """Limits on Snakemake resources."""
        return {}

    def gpu_share(self, project: Project, demand: Demand) -> int:
        """The task's use of the Snakemake resource `gpu_share`."""
        return 0


class Scheduler(Backend, ABC):
    """A back end whose jobs the dispatcher submits and follows."""

    @abstractmethod
    def submit(self, order: Order) -> str:
        """Have the runner started on the order. Returns the job's id."""

    @abstractmethod
    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        """A status for each, by execution key, at a cost that does not grow with their number."""

    @abstractmethod
    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        """Delete these jobs. Their executions are already marked as cancelled."""

    def preview(self, order: Order) -> str | None:
        """The line that `submit` would run, for dry runs."""
        return None

    def attend(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> None:
        """Called by a live controller after each query, with the jobs that go on."""

    def tidy(self, project: Project, finished: Collection[str]) -> None:
        """Called as a launch ends, with the tokens of the jobs whose tasks are done."""
        return

    def notices(self) -> list[str]:
        """Lines for the user that have come up since the last call."""
        return []

    def attend_handed_back(self, execution: Execution, submission: Submission) -> bool:
        """Called when a runner has asked for another attempt, until this returns True."""
        return True
