"""Trainers and their workers: executions that start together, in rounds of one attempt each.

The first member's folder has a subfolder `team`, with the list of members and the lease of the
team leader, who starts each round and cues the members through a file in their folders.
"""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import NamedTuple

from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Outcome, Record, TaskFile

WORKERS_STARTED = "workers-started"
_CUE = "cue.json"
# The fields of a task file that make up what a scheduler is asked for.
_REQUEST = ("gpus", "gpu_type", "cpus", "sbatch", "settings")


class Member(NamedTuple):
    execution: Execution
    task: TaskFile
    mem: int | None

    @property
    def trainers(self) -> list[str]:
        return self.task["team"]["trainers"] if self.task["team"] else []


class Cue(NamedTuple):
    outcome: Outcome | None
    """Stop, with this outcome. None means start."""
    detail: str = ""


def cue(execution: Execution) -> Cue | None:
    content = files.read_json(execution.file(_CUE))
    return Cue(*content) if content else None


def give_cue(execution: Execution, given: Cue | None) -> None:
    if given is None:
        files.remove(execution.file(_CUE))
    else:
        files.write_json(execution.file(_CUE), given)


def by_request(members: Sequence[Member]) -> list[list[Member]]:
    groups: dict[str, list[Member]] = {}
    for member in members:
        request = [member.task["label"].partition("/")[0], member.mem]
        request += [json.dumps(dict(member.task)[key]) for key in _REQUEST]
        groups.setdefault(str(request), []).append(member)
    return list(groups.values())


class Team:
    def __init__(self, folder: str, executions: list[Execution]) -> None:
        self.folder, self.executions = folder, executions

    @classmethod
    def form(cls, executions: list[Execution]) -> None:
        """Trainers come first."""
        os.makedirs(folder := executions[0].file("team"), exist_ok=True)
        files.write_json(f"{folder}/members.json", [execution.key for execution in executions])
        for execution in executions:
            files.write_json(execution.file("team-lead.json"), executions[0].key)

    @classmethod
    def of(cls, execution: Execution) -> Team | None:
        if (folder := execution.team_folder()) is None:
            return None
        keys = files.read_json(f"{folder}/members.json") or [execution.key]
        return cls(folder, [execution.sibling(key) for key in keys])

    def open_round(self) -> list[list[Member]]:
        """Who takes part in the next job, by request. The team's leader reads it back."""
        groups = by_request(self.unfinished())
        keys = [[member.execution.key for member in group] for group in groups]
        files.write_json(f"{self.folder}/job.json", keys)
        return groups

    def job_groups(self) -> list[list[Member]]:
        keys = files.read_json(f"{self.folder}/job.json")
        return [[_member(self.executions[0].sibling(key)) for key in group] for group in keys]

    def unfinished(self) -> list[Member]:
        """Trainers that are not done, and their workers."""
        members = [_member(execution) for execution in self.executions]
        training = {
            m.execution.key for m in members if not m.trainers and m.execution.state() != "done"
        }
        return [m for m in members if training.intersection(m.trainers or [m.execution.key])]

    def may_continue(self) -> bool:
        """Whether another round is called for: some trainer is unfinished, and none has failed."""
        members = self.unfinished()
        return bool(members) and not any(
            member.execution.state() == "failed" or member.execution.has("cancel")
            for member in members
        )

    def wind_up(self) -> None:
        """Give every member its verdict, once no further round will come."""
        members = [_member(execution) for execution in self.executions]
        failed = [m.task["label"] for m in members if m.execution.state() == "failed"]
        for member in members:
            lease = member.execution.lease()
            holder = lease.holder()
            if (
                holder.presence() == "gone"
                and member.execution.state() == "queued"
                and lease.take_from(holder)
            ):
                try:
                    if record := member.execution.record():
                        _close(member, record, failed)
                finally:
                    lease.release()


def _close(member: Member, record: Record, failed: list[str]) -> None:
    if member.trainers and record["attempts"] and record["reason"] in (None, "cancelled"):
        record["state"], record["reason"], record["detail"] = "done", None, ""
    elif record["reason"] is None and _has_outlived_trainers(member):
        record["state"], record["detail"] = "done", "its trainers finished without it"
    elif record["reason"] in (None, "cancelled"):
        record["state"], record["reason"] = "failed", "cancelled"
        record["detail"] = f"stopped because {failed[0]} failed" if failed else "its team has ended"
    else:
        record["state"] = "failed"
    member.execution.save(record)


def _has_outlived_trainers(member: Member) -> bool:
    states = {member.execution.sibling(key).state() for key in member.trainers}
    return states == {"done"}


def _member(execution: Execution) -> Member:
    record = execution.record()
    return Member(execution, execution.task(), record["mem"] if record else None)
