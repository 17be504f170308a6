"""Submit the trials as a launch would, watch them for a bounded time, and remove every trace."""

from __future__ import annotations

import math
import os
import shutil
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from expgrid.backends.answers import JobStatus, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.queries import query_all
from expgrid.control.agenda import Agenda
from expgrid.control.cancel import cancel
from expgrid.control.console import say
from expgrid.control.submitter import Submitter
from expgrid.doctor.kinds import Kind
from expgrid.doctor.trial import Trial
from expgrid.report.text import printable
from expgrid.runner import command_line
from expgrid.store.folder import Store
from expgrid.store.record_schema import has_verdict

SHORT_SECONDS = 300
"""The time of a trial that is meant to fit into a gap of a busy queue."""
_TICK_SECONDS = 0.25
_LONGEST_POLL_SECONDS = 3
_LEAVING_SECONDS = 10


class Examination:
    def __init__(self, agenda: Agenda, wait: float) -> None:
        self._agenda, self._wait = agenda, wait
        self._site = agenda.project.site.site
        # A results folder of its own, on the real one's disk. If we are killed, `gc` removes it.
        self._scratch = agenda.project.store.new_scratch("doctor")
        self._store = Store(self._scratch.path)
        self._submitter = Submitter()
        self._followers: list[subprocess.Popen[bytes]] = []
        self._is_interrupted = False
        self.trials: list[Trial] = []
        self.short_trials: dict[Trial, Trial] = {}

    @contextmanager
    def running(self, kinds: Sequence[Kind]) -> Iterator[None]:
        """Inside, the trials are over and their files are still there."""
        made = list(takewhile(lambda path: not path.exists(), Path(self._scratch.path).parents))
        with self._deferring_signals():
            os.makedirs(self._scratch.path)
            try:
                (lease := self._scratch.lease()).take_from(lease.holder())
                self.trials = [self._new_trial(kind) for kind in kinds]
                self._watch()
                yield
            finally:
                try:
                    self._withdraw()
                finally:  # a job that is left then finds nothing to run
                    self._remove(made)

    def _new_trial(self, kind: Kind, seconds: float | None = None) -> Trial:
        name = f"{kind.stage}-{len(self._store.names('doctor')) + 1}"
        return Trial(kind, self._agenda.preparer, self._store.execution("doctor", name), seconds)

    def _everyone(self) -> list[Trial]:
        return [*self.trials, *self.short_trials.values()]

    def _watch(self) -> None:
        began = next_poll = time.monotonic()
        while trials := self._unfinished(began + self._wait):
            if self._is_interrupted:
                raise KeyboardInterrupt
            if time.monotonic() >= next_poll:
                self._ask_about(trials)
                self._submit(trials)
                if time.monotonic() > began + self._wait / 4:
                    self._add_short_trials(trials)
                next_poll = time.monotonic() + min(self._site.poll, _LONGEST_POLL_SECONDS)
            time.sleep(_TICK_SECONDS)
            for trial in trials:
                trial.look()

    def _unfinished(self, start_by: float) -> list[Trial]:
        spare = [short for full, short in self.short_trials.items() if full.has_shown]
        trials = (trial for trial in self._everyone() if trial not in spare)
        return [trial for trial in trials if not trial.is_over(start_by, self._wait)]

    def _submit(self, trials: Sequence[Trial]) -> None:
        for trial in trials[: self._site.max_jobs]:
            if trial.is_submitted or self._is_interrupted:
                continue
            if not isinstance(trial.kind.backend, Scheduler):
                self._start_here(trial)
            elif not self._send(trial):
                continue
            trial.submitted_at = time.monotonic()

    def _send(self, trial: Trial) -> bool:
        """False if it must be sent again. One that may have arrived is looked for instead."""
        try:
            job_id = self._submitter.submit(trial.execution, trial.task, (), route=None)
        except (TryLater, Unreachable) as error:
            trial.status = JobStatus("unknown", detail=str(error))
            return isinstance(error, Unreachable)
        trial.status = JobStatus("queued", job_id)
        return True

    def _start_here(self, trial: Trial) -> None:
        nothing, line = subprocess.DEVNULL, [*command_line.COMMAND, trial.execution.path]
        self._followers.append(
            subprocess.Popen(
                line, stdin=nothing, stdout=nothing, stderr=nothing, start_new_session=True
            )
        )

    def _ask_about(self, trials: Sequence[Trial]) -> None:
        live = {
            trial: submission
            for trial in trials
            if not trial.has_left_queue and (submission := trial.execution.submission())
        }
        statuses = query_all([(trial.execution, submission) for trial, submission in live.items()])
        for trial, submission in live.items():
            status = statuses[trial.execution.key]
            if status.state == "ended" and not (submission["id"] or status.id or trial.attempt):
                trial.execution.save_submission(None)  # it never arrived
                trial.submitted_at = math.inf
            else:
                trial.hear(status)
        going_on = [t for t in live if t.status.state in ("queued", "running")]
        if going_on and isinstance(scheduler := self._agenda.backend, Scheduler):
            with suppress(Unreachable):  # it gives up jobs that would wait for ever
                scheduler.after_poll([(trial.execution, trial.status) for trial in going_on])

    def _add_short_trials(self, trials: Sequence[Trial]) -> None:
        """The full request has shown that it is accepted. A short one may start much sooner."""
        for trial in trials:
            is_long = (trial.task["time"] or 0) > SHORT_SECONDS
            is_held_up = trial.status.state == "queued" and trial.status.id is not None
            if is_long and is_held_up and not trial.has_started and trial not in self.short_trials:
                self.short_trials[trial] = self._new_trial(trial.kind, SHORT_SECONDS)

    def _withdraw(self) -> None:
        trials = [trial for trial in self._everyone() if not trial.has_left_queue]
        leases = [trial.execution.lease() for trial in self._everyone()]
        live = [trial.execution for trial in trials if not has_verdict(trial.execution.record())]
        submitted = [(t.execution, own) for t in trials if (own := t.execution.submission())]
        for warning in cancel(live, at_once=True):
            say(printable(f"warning: jobs named doctor may be left; delete them ({warning})"))
        for follower in self._followers:
            follower.wait()
        deadline = time.monotonic() + _LEAVING_SECONDS  # a job that is ending still writes its log
        while time.monotonic() < deadline and (
            any(status.state == "running" for status in query_all(submitted).values())
            or any(lease.holder().is_beating() for lease in leases)
        ):
            time.sleep(2 * _TICK_SECONDS)
        if isinstance(scheduler := self._agenda.backend, Scheduler):
            scheduler.cleanup(self._agenda.sites(), {own["token"] for _, own in submitted})

    def _remove(self, made: Sequence[Path]) -> None:
        shutil.rmtree(self._scratch.path, ignore_errors=True)
        if os.path.exists(self._scratch.path):
            say(printable(f"warning: {self._scratch.path} is in use; expgrid gc removes it later"))
        with suppress(OSError):  # a launch may have come to use them
            for folder in made:
                folder.rmdir()

    @contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """A submission that is cut short could leave a job that we do not know of."""

        def on_signal(*_: object) -> None:
            if self._is_interrupted:
                raise KeyboardInterrupt
            self._is_interrupted = True

        numbers = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
        before = {number: signal.signal(number, on_signal) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
