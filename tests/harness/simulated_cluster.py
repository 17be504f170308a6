"""A launch's rerouter and submitter on real records, with a made-up scheduler and clock."""

import time
from dataclasses import dataclass
from types import SimpleNamespace

from expgrid.backends.answers import JobStatus, Refused
from expgrid.control import itinerary, rerouter, submitter
from expgrid.control.agenda import Agenda
from expgrid.control.display import Display
from expgrid.control.invocation import Invocation
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.store import verdict
from expgrid.store.record_schema import has_verdict

STEP, POLL = 2, 10
BEFORE_THE_RUNNER, REFUSED_BY_THE_RUNNER = "lost", "submit"
"""In place of an exit status."""


@dataclass(eq=False)
class Job:
    allocation: object
    host: str = ""
    ends: float = 0
    code: object = None


class SimulatedCluster:
    """It fills its hosts in order, as Slurm does, so a host that fails quickly gets the most."""

    name = "slurm"

    def __init__(self, monkeypatch, places, fate, jobs=1000):
        """`fate(run, host, now)` gives an attempt's seconds and exit status."""
        self.places, self.fate, self.limit, self.now = places, fate, jobs, 0
        self.jobs, self.said, self.verdicts = [], [], {}
        self.verdict_at = {}
        """When each run last got a verdict on record."""
        clock = SimpleNamespace(monotonic=lambda: self.now, time=time.time)
        for module in (itinerary, rerouter, submitter):
            monkeypatch.setattr(module, "time", clock)
        monkeypatch.setattr(submitter, "scheduler_named", lambda _: self)
        monkeypatch.setattr(rerouter, "say", lambda line: self.said.append((self.now, line)))
        monkeypatch.setattr("os.fsync", lambda _: None)
        project = Project(Source.find(None), Options())
        self._agenda = Agenda(project, Invocation(backend=self.name))
        self.units = {unit.task.name: unit for unit in self._agenda.wanted}
        self._ready, self._watched = list(self.units.values()), {}
        display = Display(is_shown=False, has_colour=False)
        self.rerouter = rerouter.Rerouter(display, lambda: bool(self._ready))
        self._submitter = submitter.Submitter()

    def run(self):
        while len(self.verdicts) < len(self.units):
            assert self.now < 20_000, "the launch hangs"
            while self._ready and self._taken() < self.limit:
                self._start(self._ready.pop(0))
            if self.now % POLL == 0:
                self._poll()
            self._advance()
            self.rerouter.review()
            self._schedule()
            self.now += STEP
        return self

    def hosts(self, run):
        return [attempt["node"] for attempt in self.record(run)["history"]]

    def record(self, run):
        return self.units[run].execution.record()

    def failed(self):
        return sorted(run for run, is_done in self.verdicts.items() if not is_done)

    def named(self):
        return [line.split()[4] for _, line in self.said if "avoiding the host" in line]

    def named_at(self):
        return next(when for when, line in self.said if "avoiding the host" in line)

    def submit(self, allocation):
        if set(self.places) <= set(allocation.avoided):
            raise Refused("no such node")
        self.jobs.append(Job(allocation))
        return allocation.token

    def cancel(self, jobs):
        ids = {status.id for _, status in jobs}
        self.jobs = [job for job in self.jobs if job.allocation.token not in ids]

    def _taken(self):
        return len(self.units) - len(self._ready) - len(self.verdicts)

    def _start(self, unit):
        def on_verdict(is_done):
            self.verdicts[unit.task.name] = is_done

        self._agenda.preparer.prepare(unit, self._agenda.backend)
        self.rerouter.follow(unit, lambda: self._watched.update({unit: True}), on_verdict)

    def _advance(self):
        for unit in [unit for unit, has_news in self._watched.items() if has_news]:
            execution, self._watched[unit] = unit.execution, False
            self.rerouter.saw_record(execution, record := execution.record())
            if has_verdict(record):
                del self._watched[unit]
                execution.save_submission(None)
                self.verdict_at[unit.task.name] = self.now
                self.rerouter.ended(execution, record["state"] == "done")
            elif not execution.submission():
                route, self._watched[unit] = self.rerouter.route(execution), True
                self._submitter.submit(execution, execution.task(), (), route)

    def _poll(self):
        misrouted = []
        for job in self.jobs:
            execution = job.allocation.execution
            submission = {"is_chained": False, "avoided": job.allocation.avoided}
            status = JobStatus("running" if job.host else "queued", job.allocation.token, job.host)
            self.rerouter.saw_job(execution, submission, status)
            if not job.host and self.rerouter.needs_another_job(execution, submission):
                misrouted.append((execution, status))
                self._watched[self._unit(job)] = True
        submitter.withdraw(self, misrouted)

    def _schedule(self):
        for job in [job for job in self.jobs if job.host and job.ends <= self.now]:
            self._end(job)
        for host, places in self.places.items():
            free = places - sum(job.host == host for job in self.jobs)
            fitting = [j for j in self.jobs if not j.host and host not in j.allocation.avoided]
            for job in fitting[:free]:
                self._begin(job, host)

    def _begin(self, job, host):
        unit = self._unit(job)
        seconds, job.code = self.fate(unit.task.name, host, self.now)
        job.host, job.ends = host, self.now + seconds
        if isinstance(job.code, int):
            record = unit.execution.record()
            attempt = {"node": host, "job": job.allocation.token, "started": self.now}
            record["history"].append(attempt | dict.fromkeys(("ended", "outcome", "exit_code")))
            unit.execution.save(record | {"state": "running"})
            self._watched[unit] = True

    def _end(self, job):
        self.jobs.remove(job)
        execution, outcome = job.allocation.execution, "exit" if job.code else "done"
        record, submission = execution.record(), execution.submission()
        if isinstance(job.code, int):
            record["history"][-1]["exit_code"] = job.code
        elif (outcome := job.code) == REFUSED_BY_THE_RUNNER:
            record["refused_by"] = job.host
        verdict.conclude(execution, record, job.allocation.task, outcome, outcome, job.ends)
        execution.save_submission(None)
        self.rerouter.saw_job(execution, submission, JobStatus("ended", host=job.host))
        self._watched[self._unit(job)] = True

    def _unit(self, job):
        return self.units[job.allocation.task["label"].partition("/")[2]]
