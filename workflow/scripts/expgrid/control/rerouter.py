"""Keep a launch's tasks off bad hosts, and run those again that such a host has failed.

A failure that a host may have caused shows at once, but whoever drives the launch hears of it only
when no evidence can come any more, or its place is needed. All but `follow` and `host_of` is
for the dispatcher's thread.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from expgrid.backends.answers import JobStatus
from expgrid.control.bad_hosts import BadHosts, Case, Start
from expgrid.control.console import say
from expgrid.control.display import Display
from expgrid.control.itinerary import PATIENCE_SECONDS, Itinerary
from expgrid.control.submitter import Route
from expgrid.errors import UserError, abridge
from expgrid.plan.unit import Unit
from expgrid.report.text import printable
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Record, Submission

_JUDGE_EVERY_SECONDS = 2
_NEXT_UNIT_SECONDS = 3
"""Within which a ready unit is started, where there is a place for it."""


@dataclass
class _Followed:
    itinerary: Itinerary
    watch: Callable[[], None]
    on_verdict: Callable[[bool], None]
    held_since: float | None = None
    """None while it is on its way to a verdict."""
    is_shown_as_failed: bool = False
    news: str = ""
    """To say once it is on its way again. A trial that is refused needs no word."""


@dataclass
class _Trial:
    """One of a case's tasks is sent to another host, to see whether it fails there too."""

    followed: _Followed
    is_last: bool
    state: Literal["open", "no room", "over"] = "open"


class Rerouter:
    def __init__(self, display: Display, has_ready_units: Callable[[], bool]) -> None:
        self._display, self._has_ready_units = display, has_ready_units
        self.on_doubt: Callable[[Unit, str], None] = lambda unit, host: None
        """Told of a failure that is held back, and of the host that may be at fault."""
        self.on_excuse: Callable[[Unit], None] = lambda unit: None
        """Told when that host has proved bad, and the unit runs again."""
        self._hosts = BadHosts()
        self._followed: dict[str, _Followed] = {}
        self._trials: dict[Start, _Trial] = {}
        """By the first failure of their case."""
        self._next_judgement = self._last_without_ready_units = self._last_release = -math.inf

    def follow(
        self, unit: Unit, watch: Callable[[], None], on_verdict: Callable[[bool], None]
    ) -> None:
        """`watch` has the dispatcher see it to a verdict, and then call `ended`."""
        itinerary = Itinerary(unit, self._hosts.add)
        self._followed[unit.execution.key] = _Followed(itinerary, watch, on_verdict)
        watch()

    def host_of(self, unit: Unit) -> str | None:
        followed = self._followed.get(unit.execution.key)
        return followed.itinerary.host if followed else None

    def route(self, execution: Execution) -> Route | None:
        followed = self._followed.get(execution.key)
        return followed.itinerary.route(self._hosts.found) if followed else None

    def needs_another_job(self, execution: Execution, submission: Submission) -> bool:
        """Whether its job, if it is queued, should give way to one that avoids other hosts."""
        if not (followed := self._followed.get(execution.key)) or "avoided" not in submission:
            return False
        itinerary, avoided = followed.itinerary, submission["avoided"]
        is_fixed = not itinerary.backend.chooses_hosts
        return is_fixed and itinerary.is_misrouted(self._hosts.found, avoided)

    def saw_record(self, execution: Execution, record: Record) -> None:
        if followed := self._followed.get(execution.key):
            followed.itinerary.observe(record)
            if followed.is_shown_as_failed and followed.itinerary.is_on_its_way():
                followed.is_shown_as_failed = False
                self._display.reopened(unit := followed.itinerary.unit)
                if followed.news:
                    say(printable(f"{unit}: {followed.news}"))

    def saw_job(self, execution: Execution, submission: Submission, status: JobStatus) -> None:
        """Called once what the scheduler said is on record."""
        if not (followed := self._followed.get(execution.key)):
            return
        itinerary = followed.itinerary
        if status.state == "running":
            itinerary.still_runs()
        elif status.state == "ended" and _failed_unseen(execution, submission, status):
            itinerary.never_started(status.host, "the job ended before its runner began")

    def ended(self, execution: Execution, is_done: bool) -> None:
        followed = self._followed[execution.key]
        followed.itinerary.ended()
        doubtful = [] if is_done else followed.itinerary.doubtful_failures()
        if not doubtful or _runs_again_anyway(followed.itinerary.unit):
            self._release(followed, is_done)
            return
        followed.held_since, followed.is_shown_as_failed = time.monotonic(), True
        self._display.ended(followed.itinerary.unit)
        if doubtful[-1].host not in self._hosts.found:
            self.on_doubt(followed.itinerary.unit, doubtful[-1].host)
        self._next_judgement = 0

    def review(self) -> None:
        """Judge the hosts, and decide on the failures that are held back."""
        if (now := time.monotonic()) < self._next_judgement:
            return
        if not self._has_ready_units():
            self._last_without_ready_units = now
        self._next_judgement = now + _JUDGE_EVERY_SECONDS
        self._judge()
        self._tell_runners()
        bad = self._hosts.found
        for followed in self._held():
            excused = [f for f in followed.itinerary.doubtful_failures() if f.host in bad]
            if excused and self._run_again(followed, excused):
                self.on_excuse(followed.itinerary.unit)
        for case in self._hosts.cases:
            if case.is_serious and self._is_trial_due(case):
                self._begin_trial(case)
        self._release_those_that_stand(now)

    def closing_lines(self) -> Iterator[str]:
        for host, case in self._hosts.found.items():
            yield printable(
                f"Avoided the host {host} ({case.first.symptom}). The next launch will use it "
                "again, unless the site file leaves it out."
            )

    def _judge(self) -> None:
        for trial in self._trials.values():
            if trial.state == "open" and trial.followed.itinerary.has_waited_in_vain:
                trial.state = "no room"
        before = dict(self._hosts.found)
        self._hosts.judge({first for first, t in self._trials.items() if t.state == "no room"})
        undecided = {case.first for case in self._hosts.cases}
        for first, trial in self._trials.items():
            has_ended = trial.followed.held_since is not None
            if trial.state == "open" and (has_ended or first not in undecided):
                trial.state = "over"
        for host in before.keys() - self._hosts.found.keys():
            say(printable(f"{host} is used again: what failed there fails on other hosts too"))
        for host in self._hosts.found.keys() - before.keys():
            say(printable(_accusation(self._hosts.found[host])))

    def _tell_runners(self) -> None:
        """Those that choose their hosts themselves read the submission as they wait."""
        for followed in list(self._followed.values()):
            if followed.itinerary.backend.chooses_hosts and followed.held_since is None:
                followed.itinerary.amend_submission(self._hosts.found)

    def _is_trial_due(self, case: Case) -> bool:
        if earlier := self._trials.get(case.first):
            has_room_now = bool(case.witnesses) and self._is_idle()
            return earlier.state == "no room" and not earlier.is_last and has_room_now
        return not any(t.state == "open" and _is_like(f, case) for f, t in self._trials.items())

    def _begin_trial(self, case: Case) -> None:
        like = (other for other in self._hosts.cases if _is_like(other.first, case))
        suspects = {other.first.host for other in like if other.is_serious}
        for followed in self._held():
            own = [f for f in followed.itinerary.doubtful_failures() if f in case.failures]
            if own and self._run_again(followed, own[-1:], suspects):
                self._trials[case.first] = _Trial(followed, is_last=case.first in self._trials)
                return

    def _run_again(
        self, followed: _Followed, excused: list[Start], trial_away_from: Collection[str] = ()
    ) -> bool:
        with suppress(OSError, UserError):
            if followed.itinerary.reopen(excused, trial_away_from):
                hosts = abridge(sorted(trial_away_from))
                followed.news = hosts and f"trying it away from {hosts}, which may be at fault"
                followed.held_since = None
                followed.watch()
        return followed.held_since is None

    def _release_those_that_stand(self, now: float) -> None:
        is_idle, needed_since = self._is_idle(), self._last_without_ready_units
        are_places_needed = now - needed_since > _NEXT_UNIT_SECONDS
        tried = {f for c in self._hosts.cases if c.first in self._trials for f in c.failures}
        on_trial = {first.stage for first, trial in self._trials.items() if trial.state == "open"}
        for followed in self._held():
            since, failures = followed.held_since or now, followed.itinerary.doubtful_failures()
            if any(failure.host in self._hosts.found for failure in failures):
                stands = now - since > PATIENCE_SECONDS  # its runner has yet to leave
            elif self._hosts.in_doubt.isdisjoint(failures):
                stands = is_idle or are_places_needed or now - since > PATIENCE_SECONDS
            elif failures[0].stage in on_trial:
                stands = False
            elif tried.isdisjoint(failures):
                stands = is_idle or now - max(since, needed_since) > PATIENCE_SECONDS
            else:
                stands = is_idle or are_places_needed
            if stands:
                self._release(followed, is_done=False)

    def _release(self, followed: _Followed, is_done: bool) -> None:
        del self._followed[followed.itinerary.unit.execution.key]
        followed.held_since = self._last_release = time.monotonic()
        followed.on_verdict(is_done)

    def _held(self) -> list[_Followed]:
        return [each for each in list(self._followed.values()) if each.held_since is not None]

    def _is_idle(self) -> bool:
        has_settled = time.monotonic() - self._last_release > _NEXT_UNIT_SECONDS
        return has_settled and len(self._held()) == len(self._followed)


def _runs_again_anyway(unit: Unit) -> bool:
    with suppress(OSError, UserError):
        return unit.had_failed_unseen(unit.execution.required_record())
    return False


def _failed_unseen(execution: Execution, submission: Submission, job: JobStatus) -> bool:
    """Whether the job got a host, and ended there with no word from its runner."""
    if not job.host or job.outcome not in (None, "lost") or submission["is_chained"]:
        return False
    # While the submission is there, the record may only be late.
    if execution.submission() or not (record := execution.record()) or "refused_by" in record:
        return False
    return all(attempt["job"] != submission["token"] for attempt in record["history"])


def _is_like(start: Start, case: Case) -> bool:
    return (start.stage, start.symptom) == (case.first.stage, case.first.symptom)


def _accusation(case: Case) -> str:
    elsewhere = abridge(sorted({witness.host for witness in case.witnesses}))
    return (
        f"warning: avoiding the host {case.first.host} for the rest of this launch: "
        f"{abridge(case.tasks)} failed quickly there ({case.first.symptom}), while their like "
        f"do well on {elsewhere}. They run again, using no retry."
    )
