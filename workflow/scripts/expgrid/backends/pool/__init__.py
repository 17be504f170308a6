"""A pool of servers with no scheduler. A job is a detached runner on this machine.

The runner waits its turn, starts containers and records their results. A runner that has died is
no ending, since its container goes on: a launch or a cancel starts another, which adopts it.
"""

from __future__ import annotations

import os
import subprocess
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from expgrid import runner
from expgrid.backends.base import (
    Demand,
    JobStatus,
    Order,
    Scheduler,
    Submitted,
    TryLater,
    Unreachable,
)
from expgrid.backends.pool.inspection import Inspection
from expgrid.backends.pool.site import resolve
from expgrid.backends.settle import settle
from expgrid.errors import UserError, describe
from expgrid.pool import board, container, ssh
from expgrid.pool.line import Ticket
from expgrid.pool.placement import BEHIND, Need
from expgrid.pool.runtime import share_agent
from expgrid.pool.settings import Settings, settings_of
from expgrid.pool.ssh import Host
from expgrid.pool.survey import Survey
from expgrid.runner.reminder import Reminder
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.formats import Record, Submission, has_verdict

if TYPE_CHECKING:
    from expgrid.project import Project

_MOST_RUNNERS = 5  # in a row that die at once
_START_UP_SECONDS = 30


class PoolBackend(Scheduler):
    name = "pool"
    default_python = "python3"

    def __init__(self) -> None:
        self._runners: dict[str, subprocess.Popen[bytes]] = {}
        self._restarts: Counter[str] = Counter()
        self._gpu_hosts: dict[Host, bool] = {}
        """The hosts of this launch, and whether it may use their GPUs."""
        self._faults: dict[str, str] = {}
        self._silences: dict[str, str] = {}
        self._notices: list[str] = []
        self._reminder = Reminder()

    def admit(self, project: Project, demands: Sequence[Demand]) -> list[str]:
        names = dict.fromkeys(demand.task.stage.name for demand in demands)
        stages = {stage: resolve(project.site, stage, str(project.root)) for stage in names}
        inspection = Inspection(project, stages)
        warnings = inspection.check(demands)
        with_gpus = {demand.task.stage.name for demand in demands if demand.resources.gpus}
        for stage, settings in stages.items():
            for name, host in settings["hosts"].items():
                uses_gpus = stage in with_gpus and settings["gpus"][name] != []
                self._gpu_hosts[host] = self._gpu_hosts.get(host, False) or uses_gpus
        return [*self._changes(inspection.surveys), *warnings]

    def settings(self, project: Project, stage: str) -> dict[str, Any]:
        return dict(resolve(project.site, stage, str(project.root)))

    def submit(self, order: Order) -> str:
        submission = order.execution.submission()
        assert submission
        try:
            self._start_runner(order.execution, submission, is_queued=True)
        except OSError as error:
            raise TryLater(f"cannot start a runner: {describe(error)}") from None
        return order.token[:8]

    def query(self, submitted: Sequence[Submitted]) -> dict[str, JobStatus]:
        self._runners = {key: p for key, p in self._runners.items() if p.poll() is None}
        records = {execution.key: execution.record() for execution, _ in submitted}
        places: dict[str, tuple[Host, Settings]] = {}
        for execution, _ in submitted:
            if (record := records[execution.key]) and record["state"] == "running":
                settings = settings_of(execution.task())
                if host := settings["hosts"].get(record["history"][-1]["host"]):
                    places[execution.key] = host, settings
        max_age = min((settings["poll"] for _, settings in places.values()), default=0)
        surveys = board.gather({host for host, _ in places.values()}, max_age)
        return {
            e.key: self._status(e, s, records[e.key], surveys[place[0]] if place else None)
            for e, s in submitted
            for place in [places.get(e.key)]
        }

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        """Runners do the stopping, so that checkpoints are fetched and verdicts written."""
        share_agent()
        orphans = [e for e, status in jobs if status.host and not e.lease().holder().is_beating()]
        for execution in orphans:
            if submission := execution.submission():
                self._start_runner(execution, submission, is_queued=False)
        for execution in orphans:
            while self._is_starting(execution) and not execution.lease().holder().is_beating():
                time.sleep(0.05)
        if silent := sorted({status.host for _, status in jobs if status.state == "unknown"}):
            raise Unreachable(
                f"no answer from {', '.join(silent)}, so containers there may run on until their "
                "time limit or the next launch that reaches them"
            )

    def attend(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> None:
        share_agent()
        for execution, status in statuses:
            if self._has_runner(execution):
                self._restarts[execution.key] = 0
            elif submission := execution.submission():
                self._restart_runner(execution, submission, status)
        recent = {host: found for host in self._gpu_hosts if (found := board.latest(host))}
        self._notices += [f"warning: {change}" for change in self._changes(recent)]
        self._remind([execution for execution, status in statuses if status.state == "queued"])

    def tidy(self, project: Project, finished: Collection[str]) -> None:
        """A runner does not wait for its container's removal, which a cut connection can undo."""
        places: dict[Host, Settings] = {}
        for name, stage in project.grid.stages.items() if finished else ():
            with suppress(UserError):
                settings = resolve(project.site, name, str(project.root))
                hosts = () if stage.settings.local else settings["hosts"].values()
                places |= dict.fromkeys(hosts, settings)
        for host, survey in board.gather(places, max_age=1).items():
            if leftovers := container.concluded(survey):
                removals = (container.removal(found, places[host]) for found in leftovers)
                ssh.tell(host, f"sleep {2 * container.REMOVAL_DELAY_SECONDS}\n{''.join(removals)}")

    def notices(self) -> list[str]:
        notices, self._notices = self._notices, []
        return notices

    def _status(
        self,
        execution: Execution,
        submission: Submission,
        record: Record | None,
        survey: Survey | None,
    ) -> JobStatus:
        job_id = submission["token"][:8]
        if record is None or has_verdict(record):
            return JobStatus("ended", job_id)
        host = record["history"][-1]["host"] if record["state"] == "running" else ""
        if survey and survey.silence:
            # The first words for a fault, since ssh's change as it goes on.
            fault = self._silences.setdefault(host, survey.silence)
            return JobStatus("unknown", job_id, host, f"{host}: {fault}")
        self._silences.pop(host, None)
        is_new = time.time() - submission["time"] < _START_UP_SECONDS and not record["detail"]
        is_attended = self._has_runner(execution) or (is_new and not host)
        detail = "" if is_attended else "its runner has gone; the next launch takes it over"
        status = JobStatus("running" if host else "queued", job_id, host, detail)
        return status._replace(unwatched_at=time.time()) if host and not is_attended else status

    def _changes(self, surveys: Mapping[Host, Survey]) -> list[str]:
        """One warning each time that a host falls out."""
        warnings = []
        for host, survey in surveys.items():
            if not (fault := survey.fault(needs_gpus=self._gpu_hosts[host])):
                if self._faults.pop(host.name, None):
                    self._notices.append(f"{host.name} is back")
            elif host.name not in self._faults:
                self._faults[host.name] = fault
                warnings.append(f"skipping {host.name} for now: {fault}")
        return warnings

    def _remind(self, queued: Sequence[Execution]) -> None:
        """Say what the first in line waits for."""
        for execution in queued:
            detail = record["detail"] if (record := execution.record()) else ""
            if record and detail.startswith("waiting for") and not detail.endswith(BEHIND):
                if self._reminder.is_due(detail):
                    self._notices.append(f"{record['stage']}/{record['name']}: {detail}")
                return

    def _has_runner(self, execution: Execution) -> bool:
        return self._is_starting(execution) or execution.lease().holder().presence() == "alive"

    def _is_starting(self, execution: Execution) -> bool:
        return execution.key in self._runners and self._runners[execution.key].poll() is None

    def _restart_runner(self, execution: Execution, submission: Submission, job: JobStatus) -> None:
        self._restarts[execution.key] += 1
        if self._restarts[execution.key] == _MOST_RUNNERS:
            said = "".join(files.tail(execution.file(RUNNER_LOG), 1))
            self._notices.append(f"warning: {execution.task()['label']}: its runner fails: {said}")
        if self._restarts[execution.key] >= _MOST_RUNNERS and job.state == "queued":
            settle(execution, JobStatus("ended", job.id, detail="its runner keeps failing"))
        elif (record := execution.record()) and record["state"] in ("queued", "running"):
            self._start_runner(execution, submission, is_queued=record["state"] == "queued")

    def _start_runner(
        self, execution: Execution, submission: Submission, *, is_queued: bool
    ) -> None:
        token = submission["token"]
        if is_queued:
            Ticket(execution.results, submission["time"], token, Need.of(execution.task())).keep()
        with open(execution.file(RUNNER_LOG), "ab") as log:
            self._runners[execution.key] = subprocess.Popen(
                [*runner.COMMAND, execution.path, token],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=os.sep,
                env=share_agent(),
                start_new_session=True,
            )


BACKEND = PoolBackend
