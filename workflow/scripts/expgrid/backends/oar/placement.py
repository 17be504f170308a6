"""Decide whether a job goes in as best-effort, and whether it is kept to preferred hosts.

Decisions use the last poll's view of the cluster plus what has been submitted since, so a burst
of submissions costs no further queries.
"""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from expgrid.backends.answers import Submitted, TryLater, Unreachable
from expgrid.backends.oar.oarnodes import Layout, read_free_resources, read_layout
from expgrid.backends.oar.oarstat import OarJob, read_jobs, user_name
from expgrid.backends.oar.oarsub import Placement, among_hosts, walltime
from expgrid.backends.requests import Allocation
from expgrid.store.execution import Execution
from expgrid.store.record_schema import TaskFile

_STALE_AFTER_POLLS = 2


class Placer:
    def __init__(self) -> None:
        self._jobs: list[OarJob] = []
        self._seen_at = -math.inf
        self._executions: dict[str, Execution] = {}
        """By token."""
        self._layouts: dict[tuple[str, ...], Layout] = {}
        self._free: set[str] | None = None

    def observe(self, jobs: Sequence[OarJob], submitted: Sequence[Submitted] = ()) -> None:
        user = user_name()
        self._jobs = [job for job in jobs if job.owner == user and not job.has_ended]
        self._seen_at, self._free = time.monotonic(), None
        self._executions |= {submission["token"]: execution for execution, submission in submitted}

    def layout(self, settings: dict[str, Any]) -> Layout:
        """Of the preferred hosts that exist. Read once a launch."""
        names = tuple(settings["prefer_hosts"])
        if names not in self._layouts:
            self._layouts[names] = read_layout(names, settings["device_property"])
            self._free = None
        return self._layouts[names]

    def place(self, task: TaskFile) -> Placement:
        """Raises TryLater if the quota applies and cannot be counted."""
        try:
            is_besteffort = self._is_besteffort(task)
        except Unreachable as error:
            raise TryLater(f"cannot count your long jobs: {error}") from None
        hosts: tuple[str, ...] = ()
        if task["gpus"] and task["settings"]["prefer_hosts"] and task.get("nodes", 1) == 1:
            with suppress(Unreachable):  # a preference is no reason to wait
                hosts = self._preferred_hosts(task)
        return Placement(is_besteffort, hosts)

    def count(self, allocation: Allocation, placement: Placement, *, is_real: bool = True) -> None:
        """Add a job that the last poll has not seen."""
        is_long = _is_long(allocation.task) and not placement.is_besteffort
        job = OarJob(
            id="",
            state="Waiting",
            words=frozenset([allocation.token]),
            queue=allocation.task["settings"]["long_queue"] if is_long else "",
            properties=among_hosts(placement.hosts),
            gpus=allocation.task["gpus"],
        )
        self._jobs.append(job)
        if is_real:
            self._executions[allocation.token] = allocation.execution

    def _is_besteffort(self, task: TaskFile) -> bool:
        settings = task["settings"]
        if settings["besteffort"] == "always" or "besteffort" in settings["types"]:
            return True
        if settings["besteffort"] == "never" or settings["max_long_jobs"] is None:
            return False
        if not _is_long(task):
            return False
        self._refresh(task)
        in_queue = (job for job in self._jobs if job.queue == settings["long_queue"])
        return bool(sum(not self._is_over(job) for job in in_queue) >= settings["max_long_jobs"])

    def _preferred_hosts(self, task: TaskFile) -> tuple[str, ...]:
        layout = self.layout(task["settings"])
        if not (hosts := tuple(sorted(layout))):
            return ()
        self._refresh(task)
        if self._free is None:
            self._free = set()  # so that a failure is not repeated for every job
            self._free = read_free_resources(sorted(set().union(*self._layouts.values())))
        theirs = {resource for host in hosts for gpu in layout[host].values() for resource in gpu}
        running_there = (job for job in self._jobs if not theirs.isdisjoint(job.resources))
        free = self._free.union(*(job.resources for job in running_there if self._is_over(job)))
        room = {host: sum(gpu <= free for gpu in layout[host].values()) for host in hosts}
        for job in self._jobs:
            kept_to = [host for host in hosts if f"'{host}'" in job.properties]
            if job.is_queued and kept_to and "network_address IN" in job.properties:
                needed = 0 if self._is_over(job) else self._gpus_of(job)
                room[next((host for host in kept_to if room[host] >= needed), kept_to[0])] -= needed
        return hosts if max(room.values()) >= task["gpus"] else ()

    def _refresh(self, task: TaskFile) -> None:
        if time.monotonic() - self._seen_at > _STALE_AFTER_POLLS * task["settings"]["poll"]:
            self.observe(read_jobs([]))

    def _is_over(self, job: OarJob) -> bool:
        """A task's successor is submitted at once, before OAR has noticed that it ended."""
        if (execution := self._execution_of(job)) is None:
            return False
        submission = execution.submission()
        return submission is None or submission["token"] not in job.words

    def _gpus_of(self, job: OarJob) -> int:
        if job.gpus is not None:
            return job.gpus
        execution = self._execution_of(job)
        return execution.task()["gpus"] if execution else 1

    def _execution_of(self, job: OarJob) -> Execution | None:
        return next((self._executions[w] for w in job.words if w in self._executions), None)


def _is_long(task: TaskFile) -> bool:
    settings = task["settings"]
    is_sent_there = settings["queue"] == settings["long_queue"]
    return bool(is_sent_there or (walltime(task) or 0) > settings["long_after"])
