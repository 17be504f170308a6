"""One round of a team: who should start or stop, judging by the members' records."""

from __future__ import annotations

import os
from collections.abc import Collection

from expgrid.store.record_schema import Record
from expgrid.store.team import WORKERS_STARTED, Cue, Member, give_cue

_Signature = tuple[int, int, int] | None
_ENDED_AS_PLANNED = ("done", "timeout", "missing-output")


class Round:
    def __init__(self, members: list[Member]) -> None:
        """Call it before any member starts, so that it can tell what is from this round."""
        self._members = {member.execution.key: member for member in members}
        self._workers = [member for member in members if member.trainers]
        self._trainers = [member for member in members if not member.trainers]
        self._records = self._read()
        self._attempts_before = {key: record["attempts"] for key, record in self._records.items()}
        self._leases_before = {
            k: m.execution.lease().holder().number for k, m in self._members.items()
        }
        # A ready file of an earlier attempt is not deleted, but it does not count.
        paths = {path for worker in self._workers for path in self._ready_files(worker)}
        self._stale = {path: _signature(path) for path in paths}
        self._last_seen = dict(self._stale)
        self._cues: dict[str, Cue] = {}

    def cue(self, supervised: Collection[str], *, is_stopping: bool) -> None:
        """`supervised` are the members whose supervisor may still be running."""
        gone = {key for key in self._members if key not in supervised or self._has_left(key)}
        self._records |= self._read()  # one that cannot be read just now is as it was
        seen = {path: _signature(path) for path in self._stale}
        # Unchanged since the last look, so not caught between its creation and its content.
        fresh = {
            p for p, now in seen.items() if now and self._last_seen[p] == now != self._stale[p]
        }
        self._last_seen = seen

        interruption = Cue("preempted") if is_stopping else self._interruption(gone)
        if interruption:
            for trainer in self._trainers:
                self._give(trainer, interruption)
        for worker in self._workers:
            training = [key for key in worker.trainers if key in self._members and key not in gone]
            if not training:
                self._give(worker, Cue("done"))
            elif (
                not interruption
                and all(self._records[key]["state"] == "running" for key in training)
                and fresh.issuperset(self._ready_files(worker))
            ):
                self._give(worker, Cue(None))

    def has_had_effect(self) -> bool:
        return all(self._has_come(trainer.execution.key) for trainer in self._trainers)

    def _interruption(self, gone: set[str]) -> Cue | None:
        """Why the trainers cannot go on: the others would no longer train as the grid says."""
        for key in (key for key in self._members if key in gone):
            member, record = self._members[key], self._records[key]
            label = member.task["label"]
            was_told_to_stop = self._cues.get(key, Cue(None)).outcome is not None
            outcome = record["history"][-1]["outcome"] if self._has_started(key) else None
            if member.trainers and not was_told_to_stop:
                if record["reason"] == "cancelled":
                    return Cue("cancelled", "cancelled by the user")
                if record["reason"]:
                    return Cue("exit", f"its worker {label} failed: {record['detail']}")
                if outcome == "preempted":
                    return Cue("preempted", f"its worker {label} was interrupted")
                if outcome is None:
                    return Cue("lost", f"its worker {label} was lost")
            elif not member.trainers:
                if record["state"] == "failed":
                    return Cue("cancelled", f"stopped because {label} failed")
                has_workers = member.execution.has(WORKERS_STARTED)
                if record["state"] != "done" and not (outcome in _ENDED_AS_PLANNED and has_workers):
                    return Cue("preempted", f"starting again with {label}")
        return None

    def _has_come(self, key: str) -> bool:
        return self._members[key].execution.lease().holder().number > self._leases_before[key]

    def _has_left(self, key: str) -> bool:
        holder = self._members[key].execution.lease().holder()
        return holder.number > self._leases_before[key] and holder.presence() != "alive"

    def _has_started(self, key: str) -> bool:
        return self._records[key]["attempts"] > self._attempts_before[key]

    def _ready_files(self, worker: Member) -> list[str]:
        name = worker.task["team"] and worker.task["team"]["ready"]
        trainers = (self._members[key] for key in worker.trainers if key in self._members)
        return [f"{trainer.execution.out}/{name}" for trainer in trainers if name]

    def _give(self, member: Member, cue: Cue) -> None:
        given = self._cues.get(member.execution.key)
        if given is None or (given.outcome is None and cue != given):  # the first stop stands
            give_cue(member.execution, cue)
            self._cues[member.execution.key] = cue

    def _read(self) -> dict[str, Record]:
        records = {key: member.execution.record() for key, member in self._members.items()}
        return {key: record for key, record in records.items() if record}


def _signature(path: str) -> _Signature:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # makes NFS ask the server
    except OSError:
        return None
    info = os.fstat(descriptor)
    os.close(descriptor)
    return info.st_ino, info.st_mtime_ns, info.st_size
