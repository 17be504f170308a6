"""A live launch takes up its edited grid and site: all of the edit, or none of it."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from expgrid.control import edits, messages
from expgrid.control.agenda import Agenda
from expgrid.control.cancel import cancel
from expgrid.control.launch import Launch
from expgrid.errors import UserError, abridge, describe
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.store.execution import Execution
from expgrid.store.team import Team

_NOT_SETTINGS = ("label", "origins", "project", "inputs", "excluded", "snapshot", "git")
_MOST_NAMES = 6


class Reload:
    def __init__(self, launch: Launch, failed: Collection[str], leaving: Collection[str]) -> None:
        """Raises, with the launch as it was, if it is refused.

        `failed` are the executions whose failure the driver could take back, and `leaving`
        those withdrawn before, which it will queue again if they are back.
        """
        self._launch, self._before, self._earlier = launch, launch.agenda, dict(launch.to_run)
        self._leaving = set(leaving)
        project = edits.read_again(launch.project)
        _refuse(_beyond_its_rules(launch, project))
        self._agenda = agenda = launch.next_agenda(project)
        self._units = {unit.execution.id: unit for unit in agenda.plan.units}
        self.has_other_tasks = self._units.keys() != _ids(self._before.plan)
        _refuse(self._beyond_its_dag())
        self.again = {
            key
            for key in failed
            if (unit := self._units.get(key)) and not unit.task.team
            if _has_other_settings(agenda, unit)
        }
        self._warnings = launch.go_on_with(agenda, self.again)
        self.dropped = launch.to_run.keys() - self._units.keys()
        """Started executions that have left the grid."""
        self.withdrawn: list[ExecutionState] = []

    def withdraw_and_report(self) -> Iterator[str]:
        """Take the jobs of dropped tasks out of the queue, and tell all that has changed."""
        plan = self._agenda.plan
        try:
            unstarted = [found for found in plan.unused() if self._may_withdraw(found)]
            self._warnings += cancel([found.execution for found in unstarted], at_once=True)
            self.withdrawn = unstarted
        except (UserError, OSError) as error:
            self._warnings.append(f"dropped jobs may still be queued: {describe(error)}")
        source = self._agenda.project.grid.source
        edited = list(edits.edited_keys(self._before.project, self._agenda.project))
        changes = [*edited, *self._on_tasks(), *(self._on_settings() if edited else ())]
        yield f"Reloaded {source.name}{':' if changes else ': nothing has changed.'}"
        yield from (f"  {line}" for line in changes)
        started = (self._units.get(key) for key in self._launch.started() - self._leaving)
        if stuck := sorted((u for u in started if u and u.state == "failed"), key=str):
            yield f"Failed, and left for the next launch: {_names(stuck)}"
        withdrawn = set(self.withdrawn)
        if live := [found.label for found in plan.strays() if found not in withdrawn]:
            yield messages.on_strays(live)
        if source.given:
            yield "The grid is a module's config, which only a new launch reads again."
        yield from (f"warning: {warning}" for warning in self._warnings)

    def _beyond_its_dag(self) -> Iterator[str]:
        launch = self._launch
        if self.has_other_tasks and not launch.queued_stages:
            yield "other tasks than those that Snakemake has listed for its targets and flags"
        elif gone := launch.promised() - self._units.keys():
            units = [unit for key, unit in self._earlier.items() if key in gone]
            yield f"the removal of what a rule or target of yours waits for, {_names(units)}"

    def _may_withdraw(self, found: ExecutionState) -> bool:
        """Work that has begun goes on, also between two of its attempts."""
        execution, plan = found.execution, self._agenda.plan
        # One that the scheduler has no room for yet counts as waiting.
        if found.state not in ("queued", "waiting") or execution.id not in self._earlier:
            return False
        if not found.summary or found.summary.grid != plan.grid.source.name:
            return False
        members = team.executions if (team := Team.of(execution)) else [execution]
        return not plan.owners.of(execution, is_live=True) and all(map(_has_never_begun, members))

    def _on_tasks(self) -> Iterator[str]:
        to_run, agenda = self._launch.to_run, self._agenda
        kept = self._earlier.keys() - (self._leaving & self._units.keys())
        new = [unit for key, unit in to_run.items() if key not in kept]
        again = [unit for key, unit in to_run.items() if key in self.again]
        known = _ids(self._before.plan)
        others = [u for key, u in self._units.items() if key not in known and key not in to_run]
        dropped = [
            unit
            for key, unit in self._earlier.items()
            if key not in to_run and not unit.is_live
            if key not in self._units or self._units[key].state != "done"
        ]
        groups = {
            "To run": new,
            "To run again, with other settings": again,
            "New, and done already": [unit for unit in others if unit.state == "done"],
            "New, but not asked for by this launch": [u for u in others if u.state != "done"],
            "Dropped, and will not start": dropped,
        }
        yield from (f"{title}: {_names(units)}" for title, units in groups.items() if units)
        if withdrawn := [found.label for found in self.withdrawn]:
            yield f"Dropped, and taken out of the queue: {_listed(withdrawn)}"
        if new or again:
            yield f"These add {messages.gpu_budget(agenda.project, [*new, *again])}"
        if agenda.preparer.has_other_code(self._before.preparer):
            yield "Tasks that start from now on get the code as it is now."

    def _on_settings(self) -> Iterator[str]:
        live = (unit for unit in self._agenda.wanted if unit.is_live)
        if units := [unit for unit in live if _has_other_settings(self._agenda, unit)]:
            remedy = "to change that, cancel them and reload again"
            yield f"Live, and so keeping their earlier settings: {_names(units)}; {remedy}"


def _beyond_its_rules(launch: Launch, new: Project) -> Iterator[str]:
    """Snakemake has made a rule of each stage, and cannot change them."""
    old, fed = launch.project, launch.queued_stages
    if launch.invocation.chains_jobs:
        yield "edits under --immediate-submit"
    if new.store.results != old.store.results:
        yield "another results folder"
    for name, stage in new.grid.stages.items():
        if name not in old.grid.stages:
            yield f"the new stage {name}"
        elif stage.is_local != old.grid.stages[name].is_local:
            yield f"a change to local in the stage {name}"
        elif name in fed and (needed := (stage.before & old.grid.stages.keys()) - set(fed)):
            yield f"that {name} now needs {min(needed)}, which the command line leaves out"
        elif launch.agenda.backend.is_submitted_by_snakemake and (
            new.site.rule_resources(name) != old.site.rule_resources(name)
        ):
            yield f"what the site tells this executor about the stage {name}"


def _refuse(obstacles: Iterator[str]) -> None:
    if listed := list(obstacles):
        remedy = f"end it with `kill {os.getpid()}`, which stops no task, and launch again"
        raise UserError(f"a live launch cannot take up {'; nor '.join(listed)}. For that, {remedy}")


def _has_other_settings(agenda: Agenda, unit: Unit) -> bool:
    """Than those that it was started with."""
    backend, preparer = agenda.backend_of(unit), agenda.preparer
    with suppress(UserError, OSError):
        then, now = dict(unit.execution.task()), preparer.task_file(unit, backend)
        settings = {key: value for key, value in now.items() if key not in _NOT_SETTINGS}
        if any(then.get(key) != value for key, value in json.loads(json.dumps(settings)).items()):
            return True
        return unit.execution.required_record()["command"] != preparer.script(unit.task, backend)
    return False


def _has_never_begun(execution: Execution) -> bool:
    record = execution.required_record()
    return record["state"] == "queued" and not record["attempts"]


def _ids(plan: Plan) -> set[str]:
    return {unit.execution.id for unit in plan.units}


def _names(units: Sequence[Unit]) -> str:
    return _listed([str(task) for unit in units for task in unit.tasks])


def _listed(names: Sequence[str]) -> str:
    return f"{count(len(names), 'task')} ({abridge(names, _MOST_NAMES)})"
