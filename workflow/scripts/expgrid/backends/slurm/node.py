"""Inside a Slurm job. Each attempt gets the whole time limit, by requeueing the job."""

from __future__ import annotations

import math
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import islice
from typing import NoReturn

from expgrid.backends.slurm.environment import environment_for
from expgrid.backends.slurm.geometry import srun_line
from expgrid.backends.slurm.gpu_request import spelling, wants_gpus
from expgrid.backends.slurm.job_share import share_variables
from expgrid.backends.slurm.preemption_notice import PreemptionNotice
from expgrid.backends.slurm.time_limit import announced_seconds, seconds_of
from expgrid.gpus import visibility
from expgrid.quantities import format_duration
from expgrid.runner.command import NotStarted
from expgrid.runner.member_launch import Started, member_line
from expgrid.runner.node import Node, Wait
from expgrid.runner.spread.protocol import Peer
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.processes import Identity
from expgrid.store.record_schema import Outcome, Record, TaskFile
from expgrid.store.team import Member, Team
from expgrid.store.verdict import needs_more_memory

# To write the record and requeue before Slurm ends the job for good.
_MARGIN_SECONDS = 5
_REGISTRATION_SECONDS = 15
_NO_ANSWER = "Unable to contact slurm controller|Socket timed out"
_ASKING = "asking again"
_MOST_ASKS_IN_A_ROW = 5


class SlurmNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._began = time.time()
        self._notice: PreemptionNotice | None = None

    @staticmethod
    def wants_gpus(task: TaskFile) -> bool:
        return wants_gpus(task)

    @staticmethod
    def share_variables(
        task: TaskFile, cards: list[int], env: Mapping[str, str], folder: str
    ) -> dict[str, str]:
        return share_variables(task, cards, env, folder)

    def reserve(self, wait: Wait) -> list[str] | None:
        gpus = super().reserve(wait)
        if wants_gpus(self.task) and not gpus:  # some sites never name the devices
            self.confirm_gpus()
        self.confirm_time()  # last, or its note would break the row that `_ask_again` counts
        return gpus or _unasked_gpus(self.task)

    def confirm_time(self) -> None:
        asked, is_budget = self.task["time"] or 0, self.task["on_timeout"] == "done"
        granted: float | None = announced_seconds()
        if granted is None and is_budget:
            limit = re.search(r"\bTimeLimit=(\S+)", _describe("job", self.job_id() or ""))
            granted = seconds_of(limit[1]) if limit else None
        if granted is None or granted + _MARGIN_SECONDS >= asked:
            return
        before, after = format_duration(asked), format_duration(granted)
        cut = f"Slurm cut the time limit from {before} to {after}"
        if is_budget:
            raise NotStarted(
                f"{cut}, and under on_timeout: done the time decides the result; "
                "choose a partition or qos that allows it, or a shorter time with more slices"
            )
        self.execution.note(cut)

    def confirm_gpus(self) -> None:
        if spelling(self.task) == "none":
            return
        job = _describe("job", self.job_id() or "")
        granted = re.findall(r"CPU_IDs=.*\bGRES=(\S*)", job)
        # Slurm 22.05 grants gpu:0(IDX:) on a node that has not registered since slurmctld started.
        if any(re.search(r"gpu[^,(]*\(IDX:\)", gres) for gres in granted):
            self._ask_again("Slurm gave the job no GPUs")
        if "CPU_IDs=" in job and not _holds_gpus(granted):
            raise NotStarted("Slurm started the job without the GPUs that it asked for")
        is_unseen = "CPU_IDs=" not in job and not visibility.granted(os.environ)
        if is_unseen and (re.search(_NO_ANSWER, job) or self._has_named_gpus_before()):
            self._ask_again("Slurm cannot say whether the job has its GPUs")

    def _has_named_gpus_before(self) -> bool:
        history = record["history"] if (record := self.execution.record()) else []
        return any(attempt["gpus"] and attempt["job_id"] == self.job_id() for attempt in history)

    def _ask_again(self, problem: str) -> NoReturn:
        notes = files.tail(self.execution.file("stderr.log"), _MOST_ASKS_IN_A_ROW)
        is_final = sum(note.endswith(_ASKING) for note in notes) == _MOST_ASKS_IN_A_ROW
        self.execution.note(f"{problem}; {'giving up' if is_final else _ASKING}")
        _await_registration()
        raise NotStarted(problem, is_final=is_final)

    def job_id(self) -> str | None:
        return os.environ.get("SLURM_JOB_ID")

    def name(self) -> str | None:
        return os.environ.get("SLURMD_NODENAME")

    def started(self, leader: Identity) -> None:
        self._notice = PreemptionNotice()

    def stop_request(self) -> Outcome | None:
        return "preempted" if self._notice and self._notice.has_come() else None

    def release(self) -> None:
        if self._notice:
            self._notice.close()

    def peers(self, gpus: list[str], agent: list[str]) -> list[Peer]:
        if wants_gpus(self.task):
            self.confirm_gpus()
        here = os.environ.get("SLURMD_NODENAME", "")
        names = _describe("hostnames", os.environ.get("SLURM_JOB_NODELIST", "")).split()
        srun = ["srun", "--export=ALL", "--mpi=none", "--nodes=1", "--ntasks=1"]
        srun.append(f"--cpus-per-task={self.task['cpus'] or 1}")
        if self.task["gpus"] and spelling(self.task) == "--gpus":  # not the job's total
            srun.append(f"--gpus={self.task['gpus']}")
        theirs: list[str] | None = []
        if wants_gpus(self.task):
            theirs = None if visibility.granted(os.environ) else _unasked_gpus(self.task) or None
        others = (Peer(n, theirs, [*srun, f"--nodelist={n}", *agent]) for n in names if n != here)
        return [Peer(here, gpus, agent), *others]

    def address(self) -> str:
        """Slurm's names for its nodes need not be known to any name server."""
        found = re.search(r"\bNodeAddr=(\S+)", _describe_node())
        return found[1] if found else self.host()

    def warn_elsewhere(self) -> None:
        """The steps of a script that spreads itself by srun. Slurm signals all their processes."""
        self.release()  # its listener is a step too
        if self.task.get("nodes", 1) == 1 and os.environ.get("SLURM_JOB_NUM_NODES", "1") != "1":
            line = ["scancel", f"--signal={self.task['signal']}", self.job_id() or ""]
            with suppress(OSError, subprocess.TimeoutExpired):
                env = environment_for("scancel")
                subprocess.run(line, capture_output=True, timeout=_MARGIN_SECONDS, env=env)

    def start_members(
        self, members: Sequence[Member], token: str, env: dict[str, str]
    ) -> list[Started]:
        """Each group is a component of the job. After a requeue, some members may be done."""
        team, wanted = Team.of(self.execution), {member.execution.key for member in members}
        assert team
        if "SLURM_HET_SIZE" not in os.environ:
            return _start_on_this_node(members, token, env)
        started = []
        for index, group in enumerate(team.job_groups()):
            if own := [member for member in group if member.execution.key in wanted]:
                command = [*srun_line(index, group, len(own)), *member_line(own, token)]
                gpus = [] if visibility.granted(env) else _unasked_gpus(group[0].task)
                own_env = env | visibility.pinned_to(gpus, env) if gpus else env
                process = subprocess.Popen(command, env=own_env, stdin=subprocess.DEVNULL)
                started.append(Started(process, own))
        return started

    def rank(self) -> int:
        return int(os.environ["SLURM_PROCID"])

    def seconds_left(self) -> float:
        end = (
            self._began + 60 * math.ceil(self.task["time"] / 60) if self.task["time"] else math.inf
        )
        if (announced := os.environ.get("SLURM_JOB_END_TIME", "")).isdigit():  # Slurm 23.02
            end = min(end, int(announced))
        return end - time.time() - _MARGIN_SECONDS

    def request_next_attempt(self, record: Record, *, was_preempted: bool) -> int:
        if was_preempted or self.stop_request():
            # Slurm takes a job that ends before its grace time does for complete.
            job = _describe("job", self.job_id() or "") if self.task["settings"]["requeue"] else ""
            if "JobState=RUNNING" in job and re.search(r"\bPreemptTime=\d", job):
                requeue(self.job_id() or "")
            return 0  # Slurm does not requeue a job that fails during its grace time
        if self.task["settings"]["requeue"] and not needs_more_memory(record):
            requeue(self.job_id() or "")
        return 1  # if the job is not requeued, jobs that depend on it must not start


def _start_on_this_node(
    members: Sequence[Member], token: str, env: dict[str, str]
) -> list[Started]:
    """The job has asked for the sum of their requests."""
    total = sum(member.task["gpus"] for member in members)
    free = iter(visibility.granted(env) or map(str, range(total)))
    started = []
    for member in members:
        own_env = env | visibility.pinned_to(list(islice(free, member.task["gpus"])), env)
        own_env["SLURM_CPUS_PER_TASK"] = str(member.task["cpus"] or 1)
        line = member_line([member], token)
        process = subprocess.Popen(line, env=own_env, stdin=subprocess.DEVNULL)
        started.append(Started(process, [member]))
    return started


def _unasked_gpus(task: TaskFile) -> list[str]:
    """Where GPUs come with the node, a task takes the first ones."""
    return [str(index) for index in range(task["gpus"])] if spelling(task) == "none" else []


def _holds_gpus(granted: list[str]) -> bool:
    if set(granted) <= {"", "(null)"}:
        return False
    # A bare count is a grant only where the node's GPUs have no indices.
    has_indices = re.search(r"IDX:\d", " ".join(granted))
    return bool(has_indices) or not re.search(r"GresUsed=\S*gpu\S*IDX:", _describe_node())


def _await_registration() -> None:
    """Slurm loses track of a GPU with each empty grant, so do not ask for another too soon."""
    for _ in range(_REGISTRATION_SECONDS):
        if "BootTime=None" not in _describe_node():
            return
        time.sleep(1)


def _describe_node() -> str:
    return _describe("node", os.environ.get("SLURMD_NODENAME", ""))


def _describe(kind: str, name: str) -> str:
    command, env = ["scontrol", "--details", "show", kind, name], environment_for("scontrol")
    try:
        answer = subprocess.run(command, capture_output=True, text=True, timeout=60, env=env)
    except subprocess.TimeoutExpired:
        return "Socket timed out"
    except OSError:
        return ""
    return answer.stdout or answer.stderr


def requeue(job_id: str) -> None:
    """Where this fails, the job ends, and a controller submits the next attempt."""
    try:
        subprocess.run(
            ["scontrol", "requeue", job_id], timeout=120, env=environment_for("scontrol")
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        os.write(2, os.fsencode(f"cannot requeue: {error}\n"))


NODE = SlurmNode
