"""What a back end is given: the site's settings, what tasks ask for, and allocations."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.runner import command_line
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile
from expgrid.store.team import Member

S = TypeVar("S")


@dataclass(frozen=True, eq=False)
class StageSite(Generic[S]):
    """The site as one back end sees it, for one stage."""

    settings: S
    """The back end's own section of the site file."""
    env: Mapping[str, str]
    poll: float
    project_folder: str
    results_folder: str
    where: Callable[..., str]
    """The file, line and path of a key of that section, or of the section itself."""


@dataclass(slots=True)
class TaskRequest(Generic[S]):
    """A task that is about to run, before it has a folder."""

    task: Task
    resources: Resources
    site: StageSite[S]
    where: Callable[[str], str]
    """The file, line and path of the setting that gives it one of its resources."""


class Allocation(NamedTuple):
    """What one job of a scheduler holds: a task, a pack, or trainers with their workers."""

    token: str
    """Names this submission. The job must be recognisable by it in a query."""
    shape: Sequence[Sequence[Member]]
    """Its tasks, in groups that ask for the same resources."""
    after: Sequence[str] = ()
    """Ids of jobs that must succeed first."""
    avoided: Sequence[str] = ()
    """Hosts to keep off, besides those that the user leaves out. Refuse it if none remains."""

    @property
    def execution(self) -> Execution:
        """That of the first task, whose folder holds the job's log."""
        return self.shape[0][0].execution

    @property
    def task(self) -> TaskFile:
        return self.shape[0][0].task

    @property
    def mem(self) -> int | None:
        """Replaces the first task's own, which it exceeds after running out of memory."""
        return self.shape[0][0].mem

    @property
    def time(self) -> float | None:
        """The longest of its tasks' limits. Workers have none of their own."""
        return max(group[0].task["time"] or 0 for group in self.shape) or None

    @property
    def command(self) -> list[str]:
        """What the job must run."""
        return [*command_line.COMMAND, self.execution.path, self.token]
