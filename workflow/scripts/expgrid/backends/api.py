"""What a launch asks of a back end. What the runner asks is `expgrid.runner.node.Node`."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import Any

from expgrid.backends.answers import JobStatus, Submitted
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.gpus.overview import HostView
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Submission, TaskFile


class Backend:
    name: str
    """That of its folder and of its section in the site file. Records hold it."""

    # Shared code asks for these, never for the name.
    is_this_machine = False
    """Its tasks share the launch's cores, and stop at Ctrl-C."""
    is_submitted_by_snakemake = False
    can_run_teams = False
    """Its node has `start_members`."""
    can_span_nodes = False
    """Its node has `peers` and `address`."""
    can_pass_sbatch_options = False
    can_chain = False
    """It honours `Allocation.after`, and has `wait_for_others`."""
    can_pack = False
    """Its jobs hold their resources on one host, for whatever they run."""
    step_launcher = ""
    """A command that acts on the whole job, which its tasks therefore cannot share."""
    can_avoid_hosts = False
    """It honours `Allocation.avoided`, and its node has a `name`."""
    chooses_hosts = False
    """Its runner does so for each attempt, and obeys the submission's `avoided` as it changes."""
    job_variable = ""
    """Set inside its jobs, also those that a user has started by hand."""

    # Keys of its section, for `expgrid doctor` to name.
    placement_settings: tuple[str, ...] = ()
    """Those that decide where a job runs."""
    gpu_settings: tuple[str, ...] = ()
    """Those that decide how a job asks for GPUs, and learns them."""
    requeue_setting = ""
    """Where it is true, a job that needs another attempt puts itself back in the queue at once."""

    def how_tasks_continue(self, task: TaskFile) -> str:
        """In words, unless its job requeues itself."""
        return "a running launch submits each further slice or retry"

    def validate(self, requests: Sequence[TaskRequest[Any]]) -> list[str]:
        """Raise UserError for what can never be met. Returns warnings."""
        return []

    def validate_team(self, first: TaskRequest[Any], team: Allocation) -> None:
        """Raise UserError if these tasks can never run at the same time."""

    def settings(self, site: StageSite[Any]) -> dict[str, Any]:
        """What its node and `submit` need to know. It is kept in the task file."""
        return {}

    def python(self, site: StageSite[Any]) -> str:
        """What {python} becomes, unless the site says."""
        return sys.executable

    def capacity(self, sites: Sequence[StageSite[Any]]) -> dict[str, int]:
        """Limits on the resources of the stages' rules. Called after `validate`."""
        return {}

    def gpu_share(self, request: TaskRequest[Any]) -> int:
        """The task's use of the resource `gpu_share`."""
        return 0

    def gpu_hosts(self, sites: Sequence[StageSite[Any]]) -> list[HostView]:
        """For `expgrid gpus`, where expgrid itself chooses the GPUs."""
        return []


class Scheduler(Backend, ABC):
    """A back end whose jobs the dispatcher submits and follows."""

    @abstractmethod
    def submit(self, allocation: Allocation) -> str:
        """Returns the job's id. Raises Refused, TryLater or Unreachable."""

    @abstractmethod
    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        """A status for each, by execution key, at a cost that does not grow with their number."""

    @abstractmethod
    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        """Delete these jobs. Their executions are already marked as cancelled."""

    def preview(self, allocation: Allocation) -> str | None:
        """The line that `submit` would run, for dry runs."""
        return None

    def wait_for_others(self, name_part: str, own_tokens: Collection[str]) -> list[str]:
        """Hold new jobs back until the user's other jobs of that name end. Returns their ids."""
        raise NotImplementedError

    def after_poll(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> list[str]:
        """Called by a launch after each query, with the jobs that go on. Returns news to show."""
        return []

    def after_hand_back(self, execution: Execution, submission: Submission) -> bool:
        """Called when a runner has asked for another attempt, until this returns True."""
        return True

    def cleanup(self, sites: Sequence[StageSite[Any]], finished: Collection[str]) -> None:
        """Called as a launch ends, with the tokens of the jobs whose tasks are done."""
        return
