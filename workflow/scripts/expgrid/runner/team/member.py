"""What a trainer or a worker does differently from a task that runs alone."""

from __future__ import annotations

import os
import time

from expgrid.gpus.claims import name_leader
from expgrid.runner.member_launch import CLAIM_VARIABLE
from expgrid.runner.node import Node, Wait, node_class
from expgrid.store import files, team
from expgrid.store.execution import Execution
from expgrid.store.lease import Lease
from expgrid.store.processes import Identity
from expgrid.store.record_schema import Outcome, Record, TaskFile

_PAUSE_BEFORE_RETRY_SECONDS = 2


class MemberNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._trainers = task["team"]["trainers"] if task["team"] else []
        self._is_worker = bool(self._trainers)
        self._team_leader = Lease(execution.team_folder() or "")
        self._first_team_leader = self._team_leader.holder().number
        self._claim = os.environ.pop(CLAIM_VARIABLE, "")

    @staticmethod
    def wants_gpus(task: TaskFile) -> bool:
        return node_class(task).wants_gpus(task)

    def reserve(self, wait: Wait) -> list[str] | None:
        while self._is_worker and team.cue(self.execution) != team.Cue(None):
            if not wait("waiting for its trainers to be ready", 0.1):
                return None
        return super().reserve(wait)

    def started(self, leader: Identity) -> None:
        if self._claim:
            name_leader(int(self._claim), leader)
        for key in self._trainers:
            files.touch(self.execution.sibling(key).file(team.WORKERS_STARTED))

    def job_id(self) -> str | None:
        return os.environ.get("EXPGRID_JOB_ID") or None

    def seconds_left(self) -> float:
        if self._is_worker:
            return super().seconds_left()
        return float(os.environ["EXPGRID_JOB_END"]) - time.time()

    def stop_request(self) -> Outcome | None:
        leading = self._team_leader.holder()
        # No lease at all is a folder that cannot be reached.
        is_replaced = leading.number > self._first_team_leader
        if is_replaced or (leading.number and leading.presence() == "gone"):
            return "preempted"
        cue = team.cue(self.execution)
        return cue.outcome if cue else None

    def continues_in_place(self, record: Record) -> bool:
        """A worker that crashes is retried at once, beside its trainers."""
        if not self._is_worker or record["reason"] not in ("exit", "oom", "gpu-oom"):
            return False
        # Workers often crash on losing a trainer that is saving, and will end well.
        trainers = [self.execution.sibling(key) for key in self._trainers]
        patience = max(trainer.task()["grace"] for trainer in trainers)
        if record["retries_used"] < self.task["retries"]:
            patience = _PAUSE_BEFORE_RETRY_SECONDS
        deadline, lease = time.monotonic() + patience, self.execution.lease()
        while self.stop_request() is None and (
            time.monotonic() < deadline or any(map(_has_been_warned, trainers))
        ):
            lease.touch()
            time.sleep(0.2)
        is_excused = self.stop_request() is not None
        if not is_excused and record["retries_used"] >= self.task["retries"]:
            return False
        record["reason"] = None
        record["retries_used"] += not is_excused
        return not is_excused

    def request_next_attempt(self, record: Record, *, was_preempted: bool) -> int:
        return 0


def _has_been_warned(trainer: Execution) -> bool:
    record = trainer.record()
    return bool(record and record["state"] == "running" and record["history"][-1]["outcome"])
