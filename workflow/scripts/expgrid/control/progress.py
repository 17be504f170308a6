"""What the units of a launch have come to, by the records of those that it has started."""

from __future__ import annotations

import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from expgrid.control.rota import Rota
from expgrid.errors import UserError
from expgrid.gc_pause import gc_paused
from expgrid.plan.inventory import State
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.overview.forecast import Cost, Forecast, cost_of, forecast, recorded_cost
from expgrid.store.record_schema import Record

_READS_PER_SECOND = 8


class Progress:
    """It knows units by their execution's id, which stays the same from plan to plan."""

    def __init__(
        self,
        plan: Plan,
        to_run: Sequence[Unit],
        on_change: Callable[[Unit, Record], None],
        on_stall: Callable[[Unit], None],
    ) -> None:
        self._on_change, self._on_stall = on_change, on_stall
        self._stalled: set[str] = set()
        self._states: dict[str, State] = {}
        self._followed: dict[str, Record | None] = {}
        self._unreported = Rota(_READS_PER_SECOND)
        self._lock = threading.RLock()
        self.expect(plan, to_run)

    @gc_paused()
    def expect(self, plan: Plan, to_run: Sequence[Unit], started: Collection[str] = ()) -> None:
        with self._lock:
            self._plan, self._has_earlier_costs = plan, False
            self.units = {unit.execution.id: unit for unit in to_run}
            self._costs: dict[Unit, Cost] = {}
            known = {key: state for key, state in self._states.items() if key in started}
            self._states = {key: known.get(key, "waiting") for key in self.units}
            for key in self._followed.keys() - known.keys():
                del self._followed[key]
                self._unreported.discard(key)
            self.counts = Counter(self._states[k] for k, u in self.units.items() for _ in u.tasks)
            """Of tasks, as in the launch's opening lines."""
            self.total = self.counts.total()
            self._needed_by: dict[str, list[str]] = defaultdict(list)
            for key, unit in self.units.items():
                for need in unit.needs:
                    self._needed_by[need.execution.id].append(key)
            for key, state in known.items():
                if state == "failed":
                    self._block_after(key)

    @property
    def ended(self) -> int:
        return self.counts["done"] + self.counts["failed"] + self.counts["blocked"]

    def follow(self, unit: Unit) -> None:
        """From when it is prepared. Until then its record may be that of an old failure."""
        with self._lock:
            for member in self._plan.team(unit) or [unit]:  # workers start with their trainer
                if self._states.get(key := member.execution.id) == "waiting":
                    self._followed[key] = None
                    self._unreported.add(key)
                    self._set(key, "queued")

    def reopen(self, unit: Unit) -> None:
        """It had failed, and runs again."""
        with self._lock:
            if (key := unit.execution.id) in self._states:
                self._followed[key] = None
                self._set(key, "queued")
                self._unblock_after(key)

    def hold_back(self, units: Sequence[Unit]) -> None:
        """They will not run, whatever their records say as they leave the queue."""
        with self._lock:
            for unit in units:
                self._followed.pop(key := unit.execution.id, None)
                self._unreported.discard(key)
                self._set(key, "blocked")
                self._block_after(key)

    def look(self, key: str) -> None:
        with self._lock, suppress(OSError, UserError):
            if key in self._followed and (record := self.units[key].execution.record()):
                self._take_in(key, record)

    def report(self, key: str, record: Record) -> None:
        """From somebody who reads this record anyway, and will report its changes from now on."""
        with self._lock:
            self._unreported.discard(key)
            if key in self._followed:
                self._take_in(key, record)

    def look_at_some(self) -> None:
        with self._lock:
            for key in self._unreported.due():
                self.look(key)

    def look_at_all(self) -> None:
        with self._lock:
            followed = list(self._followed)
        for key in followed:
            self.look(key)

    def time_left(self) -> Forecast | None:
        with self._lock:
            if not self._has_earlier_costs:
                self._costs |= {u: cost_of(u) for u in self._plan.units if u.state == "done"}
                self._has_earlier_costs = True
            pending = {
                unit: recorded_cost(record).seconds if (record := self._followed.get(key)) else 0
                for key, unit in self.units.items()
                if self._states[key] in ("waiting", "queued", "running")
            }
            finished = dict(self._costs)
            at_once = sum(self._states[key] == "running" for key in self._followed)
        return forecast(finished, pending, at_once) if at_once else None

    def _take_in(self, key: str, record: Record) -> None:
        unit, self._followed[key] = self.units[key], record
        since = record["history"][sum(bool(attempt.ended) for attempt in unit.history) :]
        if key not in self._stalled and any("saved_nothing" in attempt for attempt in since):
            self._stalled.add(key)
            self._on_stall(unit)
        if (state := record["state"]) == self._states[key] or unit.had_failed_unseen(record):
            return
        self._set(key, state)
        if state in ("done", "failed"):
            del self._followed[key]
            self._unreported.discard(key)
        if state == "done":
            self._costs[unit] = recorded_cost(record)
        self._on_change(unit, record)
        if state == "failed":
            self._block_after(key)

    def _set(self, key: str, state: State) -> None:
        tasks = len(self.units[key].tasks)
        self.counts[self._states[key]] -= tasks
        self.counts[state] += tasks
        self._states[key] = state

    def _block_after(self, failed: str) -> None:
        for key in self._needed_by[failed]:
            if self._states[key] == "waiting":
                self._set(key, "blocked")
                self._block_after(key)

    def _unblock_after(self, reopened: str) -> None:
        for key in self._needed_by[reopened]:
            needs = {self._states.get(need.execution.id) for need in self.units[key].needs}
            if self._states[key] == "blocked" and needs.isdisjoint(("failed", "blocked")):
                self._set(key, "waiting")
                self._unblock_after(key)
