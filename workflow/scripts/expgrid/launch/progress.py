"""What the jobs of a launch have come to. Snakemake says which to look at; records say the rest."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress

from expgrid.errors import UserError
from expgrid.plan.inventory import State
from expgrid.plan.jobs import Job, Plan
from expgrid.report.overview.forecast import Cost, Forecast, cost_of, forecast, recorded_cost
from expgrid.store.formats import Record


class Progress:
    def __init__(
        self, plan: Plan, to_run: Sequence[Job], on_change: Callable[[Job, Record], None]
    ) -> None:
        self._plan, self._on_change = plan, on_change
        self.jobs = {job.execution.id: job for job in to_run}
        self._states: dict[Job, State] = dict.fromkeys(to_run, "waiting")
        self.counts = Counter(self._states[job] for job in to_run for _ in job.tasks)
        """Of tasks, as in the launch's opening lines. A job stands for all of equal version."""
        self.total = self.counts.total()
        self._followed: dict[Job, Record | None] = {}
        self._costs: dict[Job, Cost] = {}
        self._has_earlier_costs = False
        self._needed_by: dict[Job, list[Job]] = defaultdict(list)
        for job in to_run:
            for need in job.needs:
                self._needed_by[need].append(job)
        self._lock = threading.RLock()

    @property
    def ended(self) -> int:
        return self.counts["done"] + self.counts["failed"] + self.counts["blocked"]

    def state(self, job: Job) -> State:
        return self._states[job]

    def follow(self, job: Job) -> None:
        """From when Snakemake starts it. Until then its record may be that of an old failure."""
        with self._lock:
            for member in self._plan.team(job) or [job]:  # workers start with their trainer
                if self._states.get(member) == "waiting":
                    self._followed[member] = None
                    self._set(member, "queued")

    def look(self, job: Job) -> None:
        with self._lock, suppress(OSError, UserError):
            if job not in self._followed or (record := job.execution.record()) is None:
                return
            self._followed[job] = record
            if (state := record["state"]) == self._states[job] or job.had_failed_unseen(record):
                return
            self._set(job, state)
            if state in ("done", "failed"):
                del self._followed[job]
            if state == "done":
                self._costs[job] = recorded_cost(record)
            self._on_change(job, record)
            if state == "failed":
                self._block_after(job)

    def look_at_all(self) -> None:
        with self._lock:
            followed = list(self._followed)
        for job in followed:
            self.look(job)

    def time_left(self) -> Forecast | None:
        with self._lock:
            if not self._has_earlier_costs:
                self._costs |= {job: cost_of(job) for job in self._plan.jobs if job.state == "done"}
                self._has_earlier_costs = True
            pending = {
                job: recorded_cost(record).seconds if (record := self._followed.get(job)) else 0
                for job, state in self._states.items()
                if state in ("waiting", "queued", "running")
            }
            finished = dict(self._costs)
            at_once = sum(self._states[job] == "running" for job in self._followed)
        return forecast(finished, pending, at_once) if at_once else None

    def _set(self, job: Job, state: State) -> None:
        self.counts[self._states[job]] -= len(job.tasks)
        self.counts[state] += len(job.tasks)
        self._states[job] = state

    def _block_after(self, failed: Job) -> None:
        for job in self._needed_by[failed]:
            if self._states[job] == "waiting":
                self._set(job, "blocked")
                self._block_after(job)
