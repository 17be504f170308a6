"""One launch. Whoever drives it takes units from its queue, starts them, and says when they end."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable, Collection, Iterator, Set
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from expgrid.backends.api import Scheduler
from expgrid.backends.registry import backend_named
from expgrid.control import ending, messages, preflight, second_chances, teams
from expgrid.control.agenda import Agenda
from expgrid.control.console import say
from expgrid.control.dispatcher import Dispatcher
from expgrid.control.display import Display
from expgrid.control.failure_news import FailureNews
from expgrid.control.holdback import Holdback
from expgrid.control.invocation import Invocation
from expgrid.control.local_tasks import LocalTasks
from expgrid.control.notifier import Notifier
from expgrid.control.packs.tidying import dismiss_idle_packs
from expgrid.control.ready_queue import ReadyQueue
from expgrid.control.rerouter import Rerouter
from expgrid.errors import UserError
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.report import freshness
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.report.searches import closing_lines, searches_among
from expgrid.store.execution import Execution
from expgrid.store.launch_lock import launch_lock
from expgrid.store.owners import Owners
from expgrid.store.reload_requests import Mailbox
from expgrid.store.team import Team


class Launch:
    agenda: Agenda
    """Set while it is `running`."""
    mailbox: Mailbox
    """Likewise, if it is real."""

    def __init__(self, project: Project, invocation: Invocation) -> None:
        self.project, self.invocation = project, invocation
        self.queue = ReadyQueue()
        self.to_run: dict[str, Unit] = {}
        """By execution id, which a unit keeps from plan to plan."""
        self.display = Display(is_shown=invocation.shows_progress, has_colour=invocation.has_colour)
        self._rerouter = Rerouter(self.display, lambda: self.queue.has_ready_units())
        self.dispatcher = Dispatcher(
            project.site.site.poll, say, self._rerouter, self.display.changed
        )
        self.holdback, self.notifier = Holdback(self.display, self._rerouter.host_of), Notifier()
        self.news = FailureNews(self.holdback, self.notifier)
        self._rerouter.on_doubt, self._rerouter.on_excuse = self.news.failed, self.news.excused
        self._local_tasks = LocalTasks(self._begun_or_live, self.holdback.withdrawn)
        self.queued_stages: Collection[str] = ()
        self.times_planned = 1
        self._taken: set[str] = set()
        self._promised: set[str] = set()
        self._prepared: set[str] = set()
        self._finished: set[str] = set()
        self._warned_of: set[str] = set()
        self._given_up: set[str] = set()
        self._has_begun = False
        self.trials_ended = 0
        self.has_failed_search = False

    @property
    def was_interrupted(self) -> bool:
        return self._local_tasks.interrupts > 0

    @contextmanager
    def running(self) -> Iterator[None]:
        """Hold the results folder, and leave it with fresh links and tables whatever happens."""
        if not self.invocation.is_real:
            self.agenda = Agenda(self.project, self.invocation)
            yield
            return
        if not os.path.isdir(self.project.store.results):
            self.project.validate()  # a faulty grid leaves no folder behind
        with launch_lock(self.project.store) as number:
            self.mailbox = Mailbox(self.project.store, number)
            signal.signal(signal.SIGINT, self._local_tasks.on_interrupt)
            try:
                with self.mailbox.opened(self.project.grid.source.name):
                    self.agenda = Agenda(self.project, self.invocation)
                    yield
            finally:
                self.display.close()
                self.dispatcher.close()
                self._local_tasks.close()
                if self._has_begun:
                    self._end()
                self._forget_plan()
                self.project.forget_tasks()  # or Python's last collections would search them all

    def begin(self, stages: Collection[str], taken: Collection[Unit] = ()) -> None:
        """Queue the wanted units of these stages. The driver finds the turn of those `taken`.

        Once searches have chosen, a driver may begin again with more.
        """
        agenda = self.agenda
        self.queued_stages = stages
        self._promised = {unit.execution.id for unit in taken if unit.state != "done"}
        self._taken |= self._promised
        if self._has_begun:
            self.go_on_with(agenda)
            return
        queued, to_run = self._work_of(agenda, self._taken)
        self.queue = ReadyQueue(queued)
        self.to_run = {unit.execution.id: unit for unit in to_run}
        warnings = preflight.validate(agenda, to_run)
        for line in messages.opening(agenda, to_run, self.invocation.backend):
            say(line)
        self._warn(warnings)
        for text in preflight.preview(agenda, to_run):
            say(text)
        if self.invocation.is_real:
            agenda.commit(to_run)
            self._has_begun = True
            self.display.show(agenda.plan, to_run)
            self.holdback.follow(agenda.plan)
            if to_run:  # else whoever has launched is still there to see it
                self.notifier.follow(self.project)
        elif (source := self.project.grid.source).path.exists():
            source.save()  # so that `expgrid accept` can see an edit to a module's grid

    def plan_again(self, project: Project) -> None:
        """Go on with this reading of the files. Work that has been taken is left as it is."""
        self.go_on_with(self.next_agenda(project))

    def next_agenda(self, project: Project) -> Agenda:
        in_hand = self._taken | self._prepared
        return Agenda(project, self.invocation, self.agenda.plan, in_hand, self._given_up)

    def is_held(self, unit: Unit) -> bool:
        """Whether it must not start now, although all that it needs may be done."""
        return unit.execution.id in self._given_up or self.agenda.searches.is_held(unit)

    def go_on_with(self, agenda: Agenda, again: Set[str] = frozenset()) -> list[str]:
        """`again` are failed executions to queue anew. Returns the warnings that are new.

        If it raises, the launch is as it was.
        """
        taken, prepared = self._taken - again, self._prepared - again
        agenda.watch_searches(given_up := self._given_up - again, self._finished)
        queued, to_run = self._work_of(agenda, taken)
        unstarted = [u for u in to_run if u.execution.id not in prepared and u.state != "done"]
        warnings = preflight.validate(agenda, unstarted)
        if agenda.project is self.project:  # its versions stand for the code as it was then
            agenda.preparer.keep_code_of(self.agenda.preparer)
        agenda.commit(unstarted)

        # A started unit stays the one that was started, which is not live and may leave the grid.
        started = {key: u for key, u in self.to_run.items() if key in prepared and key in taken}
        teammates = {key: unit for key, unit in self.to_run.items() if key in prepared}
        self.to_run = teammates | {unit.execution.id: unit for unit in to_run} | started
        self.project, self.agenda, self.queue = agenda.project, agenda, ReadyQueue(queued)
        self._taken, self._prepared, self._given_up = taken, prepared, given_up
        self.times_planned += 1
        for key in self._finished:  # a cache may have shown the plan an older record
            self.queue.finished(key)
        self.dispatcher.query_seconds = self.project.site.site.poll
        self.display.show(agenda.plan, list(self.to_run.values()), prepared)
        self.holdback.follow(agenda.plan, again)
        self.hold_back_the_doomed()
        self.notifier.follow(self.project)
        return self._warn(warnings)

    def hold_back_the_doomed(self) -> bool:
        """Returns whether the queue may have lost some of its heads."""
        return self.holdback.review(self.to_run, self.queue, self._prepared)

    def take_back(self, unit: Unit, *, is_from_queue: bool) -> bool:
        """True if it has only been withdrawn, and counts as never started. Else it has failed."""
        self._prepared -= (unstarted := self.holdback.take_back(unit))
        self._taken -= unstarted if is_from_queue else set()
        return bool(unstarted)

    def started(self) -> set[str]:
        return self._taken & self._prepared

    def promised(self) -> set[str]:
        """The unfinished executions whose turn the driver finds, and which it cannot drop."""
        return (self._promised - self._finished) & self.to_run.keys()

    def give_back(self, execution_id: str) -> None:
        """It has failed outside the grid. If it comes back, it is queued like any other."""
        self._taken.discard(execution_id)
        self._prepared.discard(execution_id)
        self._given_up.discard(execution_id)
        del self.to_run[execution_id]

    def limits(self) -> dict[str, int]:
        """On the resources that its tasks may hold at once."""
        limits = self.agenda.backend.capacity(self.agenda.sites())
        for stage in self.project.grid.stages:
            limits |= {k: n for k, n in self.project.site.job_limits(stage).items() if n}
        return limits

    def take(self, head: Unit) -> None:
        self.queue.take(head)
        self._taken.add(head.execution.id)

    def prepare(self, unit: Unit) -> None:
        """Write its folder, at the last moment so that a large grid starts at once."""
        if unit.state == "done" or unit.execution.id in self._prepared:
            return
        agenda, team = self.agenda, self.agenda.plan.team(unit)
        self._prepared.update(member.execution.id for member in team or [unit])
        is_live = any(member.is_live for member in team)
        for member in team or [unit]:
            if member.is_live or (member.state != "done" and not (is_live and member.stored)):
                agenda.preparer.prepare(member, agenda.backend_of(member))
        if team and not is_live:
            Team.form([member.execution for member in team])
        self.display.started(unit)

    def start(self, unit: Unit, variables: dict[str, str], on_end: Callable[[bool], None]) -> None:
        """See a prepared unit to its verdict. `variables` are for a command on this machine."""

        agenda = self.agenda  # the verdict may come after the launch has let go of it

        def on_verdict(is_done: bool) -> None:
            with suppress(OSError, UserError):
                if not is_done and second_chances.renew_if_it_had_failed(agenda, unit):
                    return self.start(unit, variables, on_end)
            self.display.ended(unit)
            return on_end(is_done)

        if unit.state == "done":  # somebody needs its stamp, which has been deleted
            unit.execution.stamp()
            on_end(True)
        elif isinstance(backend_named(unit.execution.task()["backend"]), Scheduler):
            ended = partial(self._rerouter.ended, unit.execution)
            may_submit = not second_chances.is_only_followed(unit)
            watch = partial(self.dispatcher.watch, unit.execution, ended, may_submit=may_submit)
            self._rerouter.follow(unit, watch, on_verdict)
        else:  # work that began on this machine ends here, whatever this launch's back end
            self._local_tasks.follow(unit.execution, variables, on_verdict)

    def leave_to_shell_line(self, unit: Unit) -> None:
        """In place of `start`. The follower there waits for any job that it still has."""
        if unit.is_live and unit.execution.submission():
            self.dispatcher.watch(unit.execution, lambda _: None)

    def finished(self, unit: Unit) -> None:
        self.display.ended(unit)
        self._finished.add(unit.execution.id)
        self.queue.finished(unit.execution.id)
        if self.invocation.is_real and not self.invocation.chains_jobs:  # else it has not run
            self.trials_ended += unit.task.runs[0].is_trial
            self.agenda.searches.succeeded(unit)
            self.holdback.succeeded(unit)

    def failed(self, unit: Unit) -> None:
        if not (self.invocation.chains_jobs or self.was_interrupted):
            self.news.failed(unit)
            self.trials_ended += unit.task.runs[0].is_trial
            self._given_up.add(unit.execution.id)
            self.agenda.searches.failed(unit, self._given_up)

    def _work_of(self, agenda: Agenda, taken: set[str]) -> tuple[list[Unit], list[Unit]]:
        """What is for the queue, and all that is to run, in grid order."""
        queued = [
            unit
            for unit in agenda.wanted
            if unit.state != "done"
            and unit.task.stage.name in self.queued_stages
            and unit.execution.id not in taken
        ]
        ids = taken.union(unit.execution.id for unit in queued)
        free = [unit for unit in queued if not agenda.searches.is_held(unit)]
        return free, teams.with_teammates(agenda.plan, ids)

    def _warn(self, warnings: list[str]) -> list[str]:
        new = [warning for warning in warnings if warning not in self._warned_of]
        self._warned_of.update(new)
        for warning in new:
            say(f"warning: {warning}")
        return new

    def _begun_or_live(self) -> list[Execution]:
        """Live work that others have launched is only watched."""
        units, owners = list(self.to_run.items()), Owners(self.project.store, self.project.root)
        begun = (unit for key, unit in units if key in self._prepared or unit.is_live)
        return [
            u.execution for u in begun if not (u.is_live and owners.of(u.execution, is_live=True))
        ]

    def _end(self) -> None:
        sites, keys = self.agenda.sites(), self.to_run.keys() - self.holdback.held
        plan = self._write_views()
        launched = [unit for unit in plan.units if unit.execution.id in keys] if keys else []
        searches = searches_among(plan, self.project.selected_runs)
        self.has_failed_search = any(search.has_failed for search in searches)
        for line in chain(
            self._rerouter.closing_lines(),
            messages.closing(plan, launched, self.display.refusals),
            closing_lines(plan, searches, self.project.resources),
            ending.warnings(self.project, plan, was_interrupted=self.was_interrupted),
        ):
            say(line)
        for warning in dismiss_idle_packs(self.project.store):
            say(f"warning: {warning}")
        if self.notifier.is_on:
            with suppress(OSError, UserError):  # the message goes out with what could be read
                self.notifier.summary += messages.summary(plan, launched, self.holdback.held)
        if launched:
            ending.tidy_snapshots(self.project, plan)
        if not (self.was_interrupted or self.invocation.chains_jobs):  # else it leaves work
            ending.tidy_scheduler(backend_named(self.invocation.backend), sites, plan)

    def _write_views(self) -> Plan:
        """Returns the plan that the links and tables show."""
        if not self.to_run and freshness.is_shown(self.agenda.plan):
            return self.agenda.plan
        self._forget_plan()  # or it and the new one together would be the peak of memory
        return refresh_links_and_tables(self.project, say)

    def _forget_plan(self) -> None:
        self.to_run, self.queue = {}, ReadyQueue()
        self.holdback.forget_plan()
        vars(self).pop("agenda", None)
