"""The controller's part in a launch. It knows Snakemake only through `expgrid.engine`."""

from __future__ import annotations

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property

from expgrid.backends import backend_named
from expgrid.backends.base import Backend, Demand, JobStatus, Order, Scheduler
from expgrid.backends.cancel import cancel
from expgrid.backends.dispatcher import Dispatcher
from expgrid.backends.settle import settle
from expgrid.errors import UserError
from expgrid.gc_pause import gc_paused
from expgrid.grid.advice import advice
from expgrid.grid.tasks import Task
from expgrid.launch import messages, teams
from expgrid.launch.console import say
from expgrid.launch.preparation import Preparer
from expgrid.plan.inventory import take_inventory
from expgrid.plan.jobs import Job, Plan
from expgrid.project import Project
from expgrid.report.receipt import Finished, Receipt, valid_receipt
from expgrid.report.views import refresh_views
from expgrid.runner.forkserver import ForkServer
from expgrid.store.controller import control
from expgrid.store.formats import FOREIGN_EXECUTOR
from expgrid.store.team import Team


@dataclass(frozen=True)
class Invocation:
    """What the command line asks for. The defaults describe a drawing of the DAG."""

    backend: str = "local"
    is_real: bool = False
    is_dry_run: bool = False
    forced_stages: frozenset[str] = frozenset()
    prints_commands: bool = False
    hands_over: bool = False
    """--immediate-submit: submit everything, with dependencies, and leave."""


class Launch:
    def __init__(self, project: Project, invocation: Invocation) -> None:
        self.project, self.invocation = project, invocation
        self.to_run: list[Job] = []
        self.dispatcher = Dispatcher(project.site.site.poll, say)
        self.fork_server = ForkServer()
        self._prepared: set[Job] = set()
        self._has_begun = False
        self._interrupts = 0

    @cached_property
    def _receipt(self) -> Receipt | None:
        invocation = self.invocation
        is_plain = (invocation.is_real or invocation.is_dry_run) and not invocation.forced_stages
        return valid_receipt(self.project.grid) if is_plain else None

    @property
    def finished(self) -> Finished | None:
        """Set if every task is known to be done. The grid is then not even expanded."""
        return self._receipt.finished if self._receipt else None

    @cached_property
    @gc_paused()
    def plan(self) -> Plan:
        project = self.project
        project.validate()
        project.grid.hasher.save_cache()
        inventory = take_inventory(project.store)
        if self.invocation.is_real:
            for found in inventory.values():
                if found.state != "done":  # a merge or a torn record can leave a stamp beside it
                    found.execution.unstamp()
                if found.is_unsettled:
                    settle(found.execution, found.status)
                    inventory[found.execution.key] = found.reread()
        plan = Plan(
            project.grid, inventory, self._is_forced if self.invocation.forced_stages else None
        )
        if self.invocation.is_real or self.invocation.is_dry_run:
            teams.reopen_workers(plan, is_real=self.invocation.is_real)
        if project.selected_runs is not None:
            for job in plan.jobs:  # of equal tasks, a selected one lends its name and resources
                job.tasks.sort(key=lambda task: not project.is_selected(task))
        return plan

    @cached_property
    def preparer(self) -> Preparer:
        return Preparer(self.project, self.plan)

    @cached_property
    def wanted(self) -> dict[Job, None]:
        """The selected jobs, less those that gather from unfinished ones outside the selection."""
        wanted: dict[Job, None] = {}
        for job in self.plan.jobs:
            pending = [need for need in job.needs if need.state != "done"]
            is_reachable = all(need in wanted for need in pending)
            if self.invocation.hands_over and job.task.stage.settings.local:
                # Nobody will be here to run it when a submitted task ends.
                is_reachable &= all(need.task.stage.settings.local for need in pending)
            if is_reachable and self.project.is_selected(job.task):
                wanted[job] = None
        return wanted

    @property
    def was_interrupted(self) -> bool:
        return self._interrupts > 0

    def backend_of(self, job: Job) -> Backend:
        return backend_named("local" if job.task.stage.settings.local else self.invocation.backend)

    def demand(self, job: Job) -> Demand:
        return Demand(job.task, self.project.resources(job.task))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Hold the results folder, and leave it with fresh links and tables whatever happens."""
        if not self.invocation.is_real:
            self._validate()
            yield
            return
        if not os.path.isdir(self.project.store.results):
            self._validate()  # a faulty grid leaves no folder behind
        with control(self.project.store):
            self._validate()
            signal.signal(signal.SIGINT, self._on_interrupt)
            try:
                yield
            finally:
                self.dispatcher.close()
                self.fork_server.close()
                if self._has_begun:
                    self._end()

    def begin(self, to_run: Sequence[Job]) -> dict[str, int]:
        """Called once the DAG is known, before anything starts. Returns resource limits."""
        project, finished = self.project, self.finished
        self.to_run = to_run = teams.with_teammates(self, to_run) if to_run else []
        warnings = [*project.warnings, *(finished.advice if finished else advice(project.grid))]
        limits = {}
        if self.invocation.hands_over and self.project.site.has_job_limits:
            warnings.append("--immediate-submit hands over every job, whatever the site's max_jobs")
        groups: dict[Backend, list[Demand]] = {backend_named(self.invocation.backend): []}
        for job in to_run:
            if not job.is_live:
                groups.setdefault(self.backend_of(job), []).append(self.demand(job))
        for backend, demands in groups.items():
            try:
                warnings += backend.admit(self.project, demands)
                teams.admit(self, backend, demands)
            except UserError as error:
                if self.invocation.is_real:
                    raise
                warnings.append(f"a real launch would be refused: {error}")
            if backend.name == self.invocation.backend:
                limits = backend.capacity(self.project)
        if finished:
            say(messages.nothing_to_run(project, finished, self.invocation.backend))
        else:
            for line in messages.opening(project, self.plan, to_run, self.invocation.backend):
                say(line)
        for warning in warnings:
            say(f"warning: {warning}")
        if self.invocation.is_real:
            self._commit()
        elif self.invocation.prints_commands:
            self._preview()
        return limits

    def starting(self, job: Job) -> None:
        """Called just before Snakemake hands the job to its executor."""
        if job.state == "done":
            return
        if job not in self._prepared:
            team = self.plan.team(job)
            self._prepared.update(team or [job])
            is_live = any(member.is_live for member in team)
            for member in team or [job]:
                if member.state != "done" and not (is_live and member.stored):
                    self.preparer.prepare(member, self.backend_of(member))
            if team and not is_live:
                Team.form([member.execution for member in team])
        if job.is_live and job.execution.submission() and not self.is_dispatched(job):
            self.dispatcher.watch(job.execution, lambda _: None)  # its follower waits for this

    def wants_another_job(self, job: Job) -> bool:
        """After a failed job of a foreign executor: whether slices or retries are left."""
        if self.backend_of(job).name != FOREIGN_EXECUTOR or job.is_live or self._interrupts:
            return False
        before = job.execution.record()
        if before and before["state"] == "queued" and before["handed_back"] is not None:
            before["handed_back"] = None
            job.execution.save(before)
            return True
        record = settle(job.execution, JobStatus("ended", detail="the executor reports a failure"))
        return record is not None and record["state"] == "queued"

    def is_dispatched(self, job: Job) -> bool:
        return isinstance(self.backend_of(job), Scheduler)

    def _validate(self) -> None:
        if self.finished:
            _ = self.project.selected_runs
        else:
            self.project.validate()

    def _is_forced(self, task: Task) -> bool:
        stages = self.invocation.forced_stages
        return any(
            t.stage.name in stages and self.project.is_selected(t) for t in task.team or [task]
        )

    def _commit(self) -> None:
        self.project.store.register_grid(self.project.grid.source.name)
        self._has_begun = True
        to_run = set(self.to_run)
        for job in self.plan.jobs if to_run else ():
            is_reading_torn = any(need in to_run and need.stored for need in job.needs)
            for found in job.displaces if job in to_run or is_reading_torn else ():
                self.project.store.retire(found.execution, job.task.version)

    def _preview(self) -> None:
        for job in self.to_run:
            backend = self.backend_of(job)
            script = self.preparer.script(job.task, backend)
            say(f"\n# {job}\n{script}")
            if isinstance(backend, Scheduler) and not job.is_live:
                task = self.preparer.task_file(job, backend, script)
                order = Order(
                    job.execution, task, "TOKEN", task["mem"], (), teams.groups(self, job)
                )
                if (order.team or not job.task.team) and (line := backend.preview(order)):
                    say(line)

    def _local_work(self) -> list[Job]:
        return [
            job
            for job in self.to_run
            if (job in self._prepared or job.is_live)
            and (record := job.execution.record())
            and record["state"] in ("queued", "running")
            and job.execution.task()["backend"] == "local"
        ]

    def _on_interrupt(self, *_: object) -> None:
        self._interrupts += 1
        with suppress(OSError):
            for job in self._local_work():
                job.execution.request_cancel(at_once=self._interrupts > 1)
        if self._interrupts != 2:
            raise KeyboardInterrupt

    def _plan_afresh(self) -> None:
        """The old plan goes first, or the two together would be the peak of memory."""
        earlier = self.plan.inventory
        self.to_run, self._prepared = [], set()
        for cached in ("plan", "wanted", "preparer"):
            vars(self).pop(cached, None)
        self.plan = refresh_views(self.project, earlier)

    def _end(self) -> None:
        if self._interrupts and (stopping := self._local_work()):
            say("Waiting for local tasks to save and stop; press Ctrl-C again to kill them.")
            cancel([job.execution for job in stopping])
        if self.finished:
            say(messages.tally({"done": self.finished.tasks}, self.project.store))
            return
        launched = [job.task for job in self.to_run]
        if launched or not self._receipt:
            self._plan_afresh()
        for line in messages.closing(plan := self.plan, launched):
            say(line)
        backend = backend_named(self.invocation.backend)
        if isinstance(backend, Scheduler) and not (self._interrupts or self.invocation.hands_over):
            done = (job for job in plan.jobs if job.state == "done")
            tokens = {last.job for job in done for last in job.history[-1:] if last.job}
            backend.tidy(self.project, tokens)
