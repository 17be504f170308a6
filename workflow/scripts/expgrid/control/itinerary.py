"""Where one task of a launch has run, and which hosts its next job should keep off."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Collection

from expgrid.backends.registry import backend_named
from expgrid.control.bad_hosts import QUICK_SECONDS, Start, Traits
from expgrid.control.submitter import Route
from expgrid.grid.tasks import Task
from expgrid.plan.unit import Unit
from expgrid.store.record_schema import HOST_MAY_CAUSE, Attempt, Record

PATIENCE_SECONDS = 60
"""For which a task waits for another host that it merely prefers."""


class Itinerary:
    def __init__(self, unit: Unit, on_start: Callable[[Start], None]) -> None:
        self.unit, self._on_start = unit, on_start
        task = unit.execution.task()
        self.backend = backend_named(task["backend"])
        self._is_team = task["team"] is not None
        # Of a job's several hosts, nothing says which one was at fault.
        is_on_one_host = not self._is_team and task.get("nodes", 1) == 1
        self._is_evidence = self.backend.can_avoid_hosts and is_on_one_host
        self._starts: list[Start] = []
        self._record: Record | None = None
        self._set_aside: Record | None = None
        """The verdict that it had, from `reopen` until it starts again."""
        self._running: Start | None = None
        self._running_since = 0.0
        self._attempts_seen = sum(attempt.ended is not None for attempt in unit.history)
        self._failed_on: list[str] = []
        self._excused: set[Start] = set()
        self._on_trial: Start | None = None
        self._shunned: set[str] = set()
        self._shunned_until = 0.0
        self._asked: set[str] | None = None

    def observe(self, record: Record) -> None:
        if "refused_by" in record and record not in (self._record, self._set_aside):
            self.never_started(record["refused_by"], record["detail"])
        self._record = record
        for attempt in record["history"][self._attempts_seen :]:
            if self._is_evidence and "node" in attempt:
                self._follow(attempt)
            self._attempts_seen += attempt["ended"] is not None

    @property
    def host(self) -> str | None:
        """Where it is running now."""
        return running.host if (running := self._running) else None

    def still_runs(self) -> None:
        if self._running:
            self._running.seconds = time.monotonic() - self._running.began

    def never_started(self, host: str, symptom: str) -> None:
        """Its job has ended there without an attempt."""
        if self._is_evidence:
            start = self._begin(host, 0)
            start.has_ended, start.symptom = True, symptom
            self._shun_after(start)

    def doubtful_failures(self) -> list[Start]:
        """Those that cost it an attempt, and for which a host may yet be blamed."""
        record = self._record
        if not (record and (record["reason"] in HOST_MAY_CAUSE or "refused_by" in record)):
            return []
        return [start for start in self._starts if start.symptom and start not in self._excused]

    def reopen(self, excused: list[Start], trial_away_from: Collection[str] = ()) -> bool:
        """Take back its verdict, and what those failures cost. False if its folder is in use."""
        execution, lease = self.unit.execution, self.unit.execution.lease()
        if (holder := lease.holder()).presence() != "gone" or not lease.take_from(holder):
            return False
        try:
            record = execution.required_record()
            if record != self._record or execution.has("cancel") or execution.has("retired"):
                self._record = None  # the user has had a say
                return False
            record["state"], record["reason"] = "queued", None
            record.pop("refused_by", None)
            record["retries_used"] = max(0, record["retries_used"] + 1 - len(excused))
            record["detail"] = f"runs again, not on {excused[-1].host}, using no retry"
            execution.save(record)
        finally:
            lease.release()
        self._set_aside = self._record
        self._excused.update(excused)
        self._on_trial = excused[-1] if trial_away_from else None
        self._shun(trial_away_from)
        return True

    def is_on_its_way(self) -> bool:
        """After `reopen`: whether a scheduler has taken it."""
        return self._set_aside is None or self.unit.execution.submission() is not None

    def ended(self) -> None:
        if self._set_aside and self._on_trial:  # the trial never took place
            self._excused.discard(self._on_trial)
        self._set_aside = self._on_trial = None

    @property
    def has_waited_in_vain(self) -> bool:
        return bool(self._shunned) and time.monotonic() >= self._shunned_until

    def route(self, bad: Collection[str]) -> Route:
        """For the job that is about to be submitted."""
        self._asked = self.avoided(bad)
        choices = [self._asked, set(bad), set()] if self.backend.can_avoid_hosts else [set()]
        if self._set_aside:  # it is excused only so as to run elsewhere
            left = self._on_trial.host if self._on_trial else None
            choices = [hosts for hosts in choices if (left in hosts if left else hosts)]
        return Route(list(dict.fromkeys(tuple(sorted(c)) for c in choices)), self._set_aside)

    def avoided(self, bad: Collection[str]) -> set[str]:
        return set(bad) if self.has_waited_in_vain else self._shunned.union(bad)

    def is_misrouted(self, bad: Collection[str], of_its_job: Collection[str]) -> bool:
        """Whether its job may land where it should not, or waits too long for another host."""
        if not self.backend.can_avoid_hosts or self._is_team:
            return False
        asked, wanted = set(of_its_job) if self._asked is None else self._asked, self.avoided(bad)
        return bool(wanted - asked or self._shunned.intersection(of_its_job) - wanted)

    def amend_submission(self, bad: Collection[str]) -> None:
        execution, wanted = self.unit.execution, self.avoided(bad)
        if wanted != (self._asked or set()) and (submission := execution.submission()):
            self._asked, submission["avoided"] = wanted, sorted(wanted)
            execution.save_submission(submission)

    def _follow(self, attempt: Attempt) -> None:
        seconds = attempt["ended"] - attempt["started"] if attempt["ended"] is not None else 0
        if self._running and self._running_since != attempt["started"]:
            self._running.has_ended, self._running = True, None  # its host would not start it
        self._running_since = attempt["started"]
        start = self._running = self._running or self._begin(attempt["node"], seconds)
        if attempt["ended"] is None:
            self.still_runs()
            return
        self._running, outcome, code = None, attempt["outcome"], attempt["exit_code"]
        start.seconds, start.has_ended, start.is_done = seconds, True, outcome == "done"
        if outcome in HOST_MAY_CAUSE:
            if seconds < QUICK_SECONDS:
                start.symptom = f"exit status {code}" if outcome == "exit" else outcome
            self._shun_after(start)

    def _begin(self, host: str, seconds_ago: float) -> Start:
        task = self.unit.task
        traits = self._starts[0].traits if self._starts else _traits(task)
        start = Start(str(task), task.stage.name, traits, host, time.monotonic() - seconds_ago)
        self._starts.append(start)
        self._set_aside = self._on_trial = None
        self._shun(())
        self._on_start(start)
        return start

    def _shun_after(self, failure: Start) -> None:
        self._failed_on.append(failure.host)
        if not self.backend.chooses_hosts:  # else its runner has chosen already
            self._shun(self._failed_on)

    def _shun(self, hosts: Collection[str]) -> None:
        self._shunned, self._shunned_until = set(hosts), time.monotonic() + PATIENCE_SECONDS


def _traits(task: Task) -> Traits:
    """Of a task that several runs share, what the first has in common with the last."""
    first, last = (
        {f"{key}={value}" for key, value in (*run.axes.items(), *run.params.items())}
        | {f"experiment {run.experiment}"}
        for run in (task.runs[0], task.runs[-1])
    )
    return frozenset(map(sys.intern, first & last | {f"stage {task.stage.name}"}))
