"""The pool as a scheduler. A job is a detached runner on this machine.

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
from typing import Any

from expgrid.backends.answers import JobStatus, Refused, Submitted, TryLater, Unreachable
from expgrid.backends.api import Scheduler
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.pool import container, host_cache, ssh
from expgrid.backends.pool.avoidance import can_avoid
from expgrid.backends.pool.host_probe import HostProbe
from expgrid.backends.pool.overview import host_views
from expgrid.backends.pool.placement import Need
from expgrid.backends.pool.preflight import Preflight, Site
from expgrid.backends.pool.resolve import resolve
from expgrid.backends.pool.runtime import share_agent
from expgrid.backends.pool.settings import PoolSettings
from expgrid.backends.pool.ssh import Host
from expgrid.backends.pool.task_settings import Settings, settings_of
from expgrid.backends.pool.wait_queue import Ticket
from expgrid.backends.requests import Allocation, TaskRequest
from expgrid.errors import UserError, describe
from expgrid.gpus.overview import HostView
from expgrid.runner import command_line
from expgrid.runner.wait_notice import WaitNotice
from expgrid.store import files
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Record, Submission, TaskFile, has_verdict

_MOST_RUNNERS = 5  # in a row that die at once
_START_UP_SECONDS = 30


class PoolBackend(Scheduler):
    name = "pool"
    placement_settings = ("hosts", "image", "mounts", "docker_args")
    gpu_settings = ("hosts", "docker_args")
    can_avoid_hosts = chooses_hosts = True

    def __init__(self) -> None:
        self._runners: dict[str, subprocess.Popen[bytes]] = {}
        self._restarts: Counter[str] = Counter()
        self._gpu_hosts: dict[Host, bool] = {}
        """The hosts of this launch, and whether it may use their GPUs."""
        self._faults: dict[str, str] = {}
        self._silences: dict[str, str] = {}
        self._notices: list[str] = []
        self._wait_notice = WaitNotice()

    def validate(self, requests: Sequence[TaskRequest[PoolSettings]]) -> list[str]:
        sites = {site: resolve(site) for site in dict.fromkeys(r.site for r in requests)}
        preflight = Preflight(sites)
        warnings = preflight.check(requests)
        with_gpus = {request.site for request in requests if request.resources.gpus}
        for site, settings in sites.items():
            for name, host in settings["hosts"].items():
                uses_gpus = site in with_gpus and settings["gpus"][name] != []
                self._gpu_hosts[host] = self._gpu_hosts.get(host, False) or uses_gpus
        return [*self._changes(preflight.probes), *warnings]

    def settings(self, site: Site) -> dict[str, Any]:
        return dict(resolve(site))

    def python(self, site: Site) -> str:
        return "python3"

    def how_tasks_continue(self, task: TaskFile) -> str:
        return "a task's runner on this machine starts each further slice or retry"

    def gpu_hosts(self, sites: Sequence[Site]) -> list[HostView]:
        return host_views([resolve(site) for site in sites])

    def submit(self, allocation: Allocation) -> str:
        submission = allocation.execution.submission()
        assert submission
        if allocation.avoided and not can_avoid(allocation.task, allocation.avoided):
            raise Refused("no other host could run it")
        try:
            self._start_runner(allocation.execution, submission, is_queued=True)
        except OSError as error:
            raise TryLater(f"cannot start a runner: {describe(error)}") from None
        return allocation.token[:8]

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
        probes = host_cache.gather({host for host, _ in places.values()}, max_age)
        return {
            e.key: self._status(e, s, records[e.key], probes[place[0]] if place else None)
            for e, s in submitted
            for place in [places.get(e.key)]
        }

    def cancel(self, jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
        """Runners do the stopping, so that checkpoints are fetched and verdicts written."""
        share_agent()
        placed = [execution for execution, status in jobs if status.host]
        while [e for e in placed if e.lease().holder().is_in_doubt()]:
            time.sleep(0.5)  # a runner on another login node takes a while to show life
        orphans = [e for e in placed if not e.lease().holder().is_beating()]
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

    def after_poll(self, statuses: Sequence[tuple[Execution, JobStatus]]) -> list[str]:
        share_agent()
        for execution, status in statuses:
            if self._has_runner(execution):
                self._restarts[execution.key] = 0
            elif submission := execution.submission():
                self._restart_runner(execution, submission, status)
        hosts = list(self._gpu_hosts)  # a later plan may add to them meanwhile
        recent = {host: found for host in hosts if (found := host_cache.latest(host))}
        self._notices += [f"warning: {change}" for change in self._changes(recent)]
        self._remind([execution for execution, status in statuses if status.state == "queued"])
        notices, self._notices = self._notices, []
        return notices

    def cleanup(self, sites: Sequence[Site], finished: Collection[str]) -> None:
        """A runner does not wait for its container's removal, which a cut connection can undo."""
        places: dict[Host, Settings] = {}
        for site in sites if finished else ():
            with suppress(UserError):
                settings = resolve(site)
                places |= dict.fromkeys(settings["hosts"].values(), settings)
        for host, probe in host_cache.gather(places, max_age=1).items():
            if leftovers := container.concluded(probe):
                removals = (container.removal(found, places[host]) for found in leftovers)
                ssh.tell(host, f"sleep {2 * container.REMOVAL_DELAY_SECONDS}\n{''.join(removals)}")

    def _status(
        self,
        execution: Execution,
        submission: Submission,
        record: Record | None,
        probe: HostProbe | None,
    ) -> JobStatus:
        job_id = submission["token"][:8]
        if record is None or has_verdict(record):
            return JobStatus("ended", job_id)
        host = record["history"][-1]["host"] if record["state"] == "running" else ""
        if probe and probe.silence:
            # The first words for a fault, since ssh's change as it goes on.
            fault = self._silences.setdefault(host, probe.silence)
            return JobStatus("unknown", job_id, host, f"{host}: {fault}")
        self._silences.pop(host, None)
        is_new = time.time() - submission["time"] < _START_UP_SECONDS and not record["detail"]
        is_watched = self._has_runner(execution) or (is_new and not host)
        detail = "" if is_watched else "its runner has gone; the next launch takes it over"
        status = JobStatus("running" if host else "queued", job_id, host, detail)
        return status._replace(unwatched_at=time.time()) if host and not is_watched else status

    def _changes(self, probes: Mapping[Host, HostProbe]) -> list[str]:
        """One warning each time that a host falls out."""
        warnings = []
        for host, probe in probes.items():
            if not (fault := probe.fault(needs_gpus=self._gpu_hosts[host])):
                if self._faults.pop(host.name, None):
                    self._notices.append(f"{host.name} is back")
            elif host.name not in self._faults:
                self._faults[host.name] = fault
                warnings.append(f"skipping {host.name} for now: {fault}")
        return warnings

    def _remind(self, queued: Sequence[Execution]) -> None:
        """Say what the first in line waits for."""
        for execution in queued:
            if (record := execution.record()) and (shortage := record.get("shortage")):
                if self._wait_notice.is_due(has_forecast=shortage == "forecast"):
                    self._notices.append(f"{record['stage']}/{record['name']}: {record['detail']}")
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
            record_lost_ending(
                execution, JobStatus("ended", job.id, detail="its runner keeps failing")
            )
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
                [*command_line.COMMAND, execution.path, token],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=os.sep,
                env=share_agent(),
                start_new_session=True,
            )


BACKEND = PoolBackend
