"""One plan as a launch sees it: which units the command line wants, and where each would run."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from expgrid.backends.api import Backend
from expgrid.backends.endings import record_lost_ending
from expgrid.backends.registry import THIS_MACHINE, backend_named
from expgrid.backends.requests import Allocation, StageSite, TaskRequest
from expgrid.control import code_policy, teams
from expgrid.control.console import say
from expgrid.control.invocation import Invocation
from expgrid.control.preparation import Preparer
from expgrid.control.ready_queue import goes_last
from expgrid.control.scoring import failures, take_scores
from expgrid.control.search_watch import SearchWatch
from expgrid.gc_pause import gc_paused
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.purged import lacks_record
from expgrid.plan.unit import Unit
from expgrid.report.text import printable
from expgrid.store.code_archive import CodeArchive
from expgrid.store.owners import Owners
from expgrid.store.team import Member, by_request


class Agenda:
    @gc_paused()
    def __init__(
        self,
        project: Project,
        invocation: Invocation,
        earlier: Plan | None = None,
        in_hand: Collection[str] = (),
        given_up: Collection[str] = (),
    ) -> None:
        """To plan again, give the `earlier` plan, and the ids of the executions begun since.

        `given_up` are those among them that have failed.
        """
        self.project, self.invocation = project, invocation
        self.backend = backend_named(invocation.backend)
        owners = Owners(project.store, project.root)
        if invocation.is_real:
            owners.announce_launch()
        inventory = project.inventory(on_wait=say if invocation.is_real else None)
        if invocation.is_real:
            owners.register(project.grid.source.name)
            _mend(inventory, in_hand)
            project.store.add_missing_twins(f.execution for f in inventory.values() if f.is_retired)
            CodeArchive(project.store.results).add_missing_spares()
        self.outdated: Collection[str] = ()
        """The versions that run again because their code has changed."""
        self._make_plan(inventory, earlier)
        while take_scores(self.plan, self._hopeless(given_up)):
            if invocation.is_real:
                project.grid.pin()
            project.forget_tasks()
            self._make_plan(inventory, earlier)
        self.watch_searches(given_up)
        if project.selected_runs is not None:
            for unit in self.plan.units:  # of equals, a selected task lends its name and resources
                unit.tasks.sort(key=lambda task: not project.is_selected(task))
        self.wanted = self._selected_and_reachable()
        """In grid order, finished ones included."""
        self.preparer = Preparer(project, self.plan)
        if invocation.is_real:
            self.preparer.replace_lost_records()

    def watch_searches(self, given_up: Collection[str], finished: Collection[str] = ()) -> None:
        self.searches = SearchWatch(self.plan, self._hopeless(given_up), finished)

    def backend_of(self, unit: Unit) -> Backend:
        return backend_named(THIS_MACHINE) if unit.task.stage.settings.local else self.backend

    def request(self, unit: Unit) -> TaskRequest[Any]:
        return self.project.request(self.backend_of(unit), unit.task)

    def sites(self) -> list[StageSite[Any]]:
        """Of the stages that run on the launch's own back end."""
        return [
            self.project.stage_site(self.backend, name)
            for name, stage in self.project.grid.stages.items()
            if self.backend.is_this_machine or not stage.is_local
        ]

    def priority(self, unit: Unit) -> int:
        """Live work first, so that limits count it; then later stages, so that runs finish."""
        stages = list(self.project.grid.stages)
        rank = len(stages) if unit.is_live else stages.index(unit.task.stage.name)
        return (2 * rank + 2 - goes_last(unit)) * len(self.plan.units) - unit.position

    def allocation(self, unit: Unit) -> Allocation | None:
        """What would be submitted for it. None if another member stands for its team."""
        units = [member for member in self.plan.team(unit) or [unit] if member.state != "done"]
        if units[:1] != [unit]:
            return None
        tasks = [self.preparer.task_file(each, self.backend_of(each)) for each in units]
        members = [Member(u.execution, t, t["mem"]) for u, t in zip(units, tasks, strict=True)]
        return Allocation("TOKEN", by_request(members))

    def commit(self, to_run: Sequence[Unit]) -> None:
        """Store what these units count on, and set aside the results that they replace."""
        project = self.project
        line = self.preparer.fix_code() if to_run else None
        project.grid.source.save()
        project.store.register_grid(project.grid.source.name)
        project.grid.pin()
        if line:
            say(printable(line))
        self.retire_displaced(to_run)

    def retire_displaced(self, to_run: Sequence[Unit]) -> None:
        running = set(to_run)
        for unit in self.plan.units if running else ():
            is_reading_torn = any(need in running and need.stored for need in unit.needs)
            for found in unit.displaces if unit in running or is_reading_torn else ():
                is_outdated = (version := unit.task.version) in self.outdated
                self.project.store.retire(found.execution, version, is_outdated=is_outdated)

    def _make_plan(self, inventory: dict[str, ExecutionState], earlier: Plan | None) -> None:
        project, invocation = self.project, self.invocation
        self.outdated = ()
        is_forced = self._is_forced if invocation.forced_stages and not earlier else None
        self.plan: Plan = Plan(project.grid, inventory, is_forced, earlier)
        if invocation.is_real or invocation.is_dry_run:
            # What comes back in one stage decides what can in the next.
            for _ in () if earlier or invocation.forced_stages else project.grid.stages:
                if not code_policy.bring_back(self.plan, is_real=invocation.is_real):
                    break
                self.plan = Plan(project.grid, inventory)
            self.outdated = () if earlier else code_policy.to_rerun(project, self.plan)
            if self.outdated:
                self.plan = Plan(project.grid, inventory, self._is_forced)
            teams.reopen_workers(self.plan, is_real=invocation.is_real)

    def _hopeless(self, given_up: Collection[str]) -> Collection[str]:
        """A launch that leaves at once never sees a trial fail, so it goes by the last launch."""
        return failures(self.plan) if self.invocation.chains_jobs else given_up

    def _is_forced(self, task: Task) -> bool:
        stages = self.invocation.forced_stages
        return task.version in self.outdated or any(
            t.stage.name in stages and self.project.is_selected(t) for t in task.team or [task]
        )

    def _selected_and_reachable(self) -> dict[Unit, None]:
        """Less those that gather from unfinished units outside the selection."""
        if self.project.selected_runs is None and not self.invocation.chains_jobs:
            return dict.fromkeys(self.plan.units)
        wanted: dict[Unit, None] = {}
        for unit in self.plan.units:
            pending = [need for need in unit.needs if need.state != "done"]
            is_reachable = all(need in wanted for need in pending)
            is_reachable &= not (self.invocation.chains_jobs and self.searches.is_held(unit))
            if self.invocation.chains_jobs and unit.task.stage.settings.local:
                # Nobody will be here to run it when a submitted task ends.
                is_reachable &= all(need.task.stage.settings.local for need in pending)
            if is_reachable and self.project.is_selected(unit.task):
                wanted[unit] = None
        return wanted


def _mend(inventory: dict[str, ExecutionState], in_hand: Collection[str]) -> None:
    """Write down the endings that nobody was there to see."""
    for key, found in inventory.items():
        if found.state != "done" and found.execution.id not in in_hand:
            with suppress(PermissionError):  # the folder is another user's
                if not lacks_record(found) and found.execution.settle_stamp():
                    inventory[key] = found.reread()
                elif found.lacks_verdict:
                    record_lost_ending(found.execution, found.status)
                    inventory[key] = found.reread()
