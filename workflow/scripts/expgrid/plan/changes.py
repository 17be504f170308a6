"""How a unit differs from the last result of the same name: why it runs, and what to accept."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

from expgrid.errors import abridge
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.units import Plan, Unit
from expgrid.store.links import Links


def predecessor(plan: Plan, unit: Unit) -> ExecutionState | None:
    """The result that the unit would have, but for the latest edits.

    A name may have led to other parameters since, in this grid file or another. So one that ran
    the same command comes first, and one that did not must be this grid file's.
    """
    links, same_command = Links(plan.store), []
    linked: list[ExecutionState] = []
    for task in unit.tasks:
        execution = links.last_done(task.stage.name, task.name)
        if execution and (found := plan.inventory.get(execution.key)) and found.state == "done":
            linked.append(found)
    digest = command_digest(unit.task)
    for found in (*linked, *(f for task in unit.tasks for f in plan.done_by_label(str(task)))):
        if found.summary and found.summary.command_digest == digest:
            same_command.append(found)
    own = [f for f in linked if f.summary and f.summary.grid == plan.grid.source.name]
    # What it read tells a model of these parameters from one of others, for the stages after it.
    same_command.sort(key=lambda found: found.read() != unit.read())
    return next(iter(same_command + own), None)


def why_it_runs(plan: Plan, unit: Unit) -> str:
    if unit.is_live:
        return "adopted"
    if unit.displaces:
        return "forced"
    if unit.stored:
        return f"failed before ({unit.stored.reason})" if unit.stored.reason else "interrupted"
    if not plan.inventory or (before := predecessor(plan, unit)) is None:
        return "new"
    return "reset" if before.is_retired else what_changed(unit, before)


def what_changed(unit: Unit, before: ExecutionState) -> str:
    if (record := before.execution.record()) is None:  # deleted just now
        return "new"
    task = unit.task
    if record["definition"] == task.definition:
        return "something it needs changed"
    patterns = sorted({*task.inputs, *record["inputs"]})
    changed = [p for p in patterns if task.inputs.get(p) != record["inputs"].get(p)]
    if record["command_digest"] != command_digest(task):
        changed.insert(0, "command or env")
    return f"{abridge(changed) or 'time budget or team'} changed"


@dataclass(frozen=True)
class Carried:
    unit: Unit
    result: ExecutionState
    change: str


def carry_over(plan: Plan, harmless: Collection[Task]) -> list[Carried]:
    """The old results that can stand for new versions. Updates the plan, but not the disk.

    Those of `harmless` may differ in any way; others only in the versions of what they need.
    """
    accepted: dict[str, set[str]] = {}
    for stage in plan.grid.stages:
        for acceptance in plan.store.acceptances(stage):
            accepted.setdefault(acceptance.execution, set()).add(acceptance.definition)
    carried = []
    for unit in plan.units:
        if unit.state == "done" or unit.is_live or not (before := predecessor(plan, unit)):
            continue
        assert before.summary
        definitions = {before.summary.definition, *accepted.get(before.execution.id, ())}
        is_allowed = unit.task.definition in definitions or any(t in harmless for t in unit.tasks)
        if is_allowed and not before.is_retired and before.read() == unit.read():
            carried.append(Carried(unit, before, what_changed(unit, before)))
            unit.execution, unit.stored, unit.state = before.execution, before, "done"
    return carried
