"""What the runner must do differently on each back end: find its GPUs, get another slice."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from importlib import import_module

from expgrid.gpus import probe, visibility
from expgrid.gpus.forecast import Shortage
from expgrid.runner import world
from expgrid.runner.command import Command
from expgrid.runner.member_launch import Started
from expgrid.runner.remote_attempt import RemoteAttempt
from expgrid.runner.remote_attempt import Wait as Wait
from expgrid.runner.shell import start_script
from expgrid.runner.spread.protocol import Peer
from expgrid.store.execution import Execution
from expgrid.store.processes import Identity, hostname
from expgrid.store.record_schema import Attempt, Outcome, Record, TaskFile
from expgrid.store.team import Member


class Node:
    """As is, a job of a scheduler that has granted its GPUs."""

    is_the_rules_job = False
    """The process of the rule's shell line must do the work, since the job ends with it."""
    interrupts_slices = False
    """Its own end may come at any point of a slice, whose next attempt gets only the rest."""
    pack: str | None = None
    """The id of the pack that it is a place in."""

    def __init__(self, execution: Execution, task: TaskFile) -> None:
        self.execution, self.task = execution, task

    @staticmethod
    def wants_gpus(task: TaskFile) -> bool:
        """By its resources, or by options for the scheduler."""
        return bool(task["gpus"])

    def reserve(self, wait: Wait) -> list[str] | None:
        """The GPUs for the next attempt, or None if `wait` said to give up.

        Raises NotStarted if there will never be any.
        """
        return visibility.granted(os.environ) if self.wants_gpus(self.task) else []

    def gpu_model(self, gpus: list[str]) -> str:
        """Of the reserved GPUs, for the record. Empty if that cannot be told."""
        return probe.model_among(gpus)

    def confirm_gpus(self) -> None:
        """Raise NotStarted if the scheduler has started the job without the GPUs it asked for."""

    def confirm_time(self) -> None:
        """Raise NotStarted if the job has less time than the task's result depends on."""

    def environment(self, gpus: list[str]) -> dict[str, str]:
        # With no list from the scheduler, its own isolation decides what a GPU task sees.
        is_unnamed = not gpus and self.wants_gpus(self.task)
        return {} if is_unnamed else visibility.pinned_to(gpus, os.environ)

    @staticmethod
    def mounts(task: TaskFile) -> list[str]:
        """The paths at which the command is given other files than this machine has there."""
        return []

    @staticmethod
    def share_variables(
        task: TaskFile, cards: list[int], env: Mapping[str, str], folder: str
    ) -> dict[str, str]:
        """For a task that has only a part of its pack. It may put programs into `folder`."""
        return {}

    def host(self) -> str:
        """Where the reserved GPUs are."""
        return hostname()

    def name(self) -> str | None:
        """That by which its back end can keep a job off that host."""
        return None

    def peers(self, gpus: list[str], agent: list[str]) -> list[Peer]:
        """The hosts of a task that has several, this one first. May raise NotStarted."""
        raise NotImplementedError

    def address(self) -> str:
        """At which the other hosts reach this one."""
        raise NotImplementedError

    def spawn(self, variables: dict[str, str], seconds: float) -> Command | RemoteAttempt:
        """An attempt with this time limit, which waits for `proceed`. May raise NotStarted."""
        env = world.inherited(self.task) | variables
        return Command.spawn(self.execution, self.task, env, self.descriptors())

    def foreground(self, variables: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """The line and the environment that run the command at this process's terminal."""
        line = ["bash", "-c", start_script(self.execution, self.task, "bash"), self.task["label"]]
        return line, world.inherited(self.task) | variables

    def adopt(self, attempt: Attempt) -> RemoteAttempt | None:
        """The attempt of a runner that died, if this node's attempts are remote."""
        return None

    def start_members(
        self, members: Sequence[Member], token: str, env: dict[str, str]
    ) -> list[Started] | Shortage:
        """Start a supervisor for each member of a team, on the hosts that the allocation holds."""
        raise NotImplementedError

    def rank(self) -> int:
        """Which one this is, of the supervisors that one process of `start_members` has started."""
        return 0

    def descriptors(self) -> tuple[int, ...]:
        """Open files that the command should hold for as long as it lives."""
        return ()

    def started(self, leader: Identity) -> None:
        """The command is about to run, as this process and its family."""

    def warn_elsewhere(self) -> None:
        """Pass the warning to what the command has itself started on other hosts."""

    def release(self) -> None:
        """Undo `reserve`."""

    def job_id(self) -> str | None:
        return None

    def seconds_left(self) -> float:
        """Until the scheduler's own limit, where that comes before the task's."""
        return math.inf

    def stop_request(self) -> Outcome | None:
        """A reason of the node's own to warn the command and end the attempt."""
        return None

    def continues_in_place(self, record: Record) -> bool:
        """Whether the next attempt can follow in this very process."""
        return False

    def request_next_attempt(self, record: Record, *, was_preempted: bool) -> int:
        """Ask for another attempt, if the back end can. Returns the runner's exit status."""
        return 1


def node_class(task: TaskFile) -> type[Node]:
    found: type[Node] = import_module(f"expgrid.backends.{task['backend']}.node").NODE
    return found


def node_for(execution: Execution, task: TaskFile) -> Node:
    return node_class(task)(execution, task)
