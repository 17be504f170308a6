"""How a unit differs from the last result of the same name: why it runs, and what to accept."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from expgrid.errors import abridge
from expgrid.grid.versions import command_digest
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan, has_its_defaults
from expgrid.plan.summary import Summary
from expgrid.plan.unit import Unit
from expgrid.store.code_archive import Change
from expgrid.store.links import Links
from expgrid.store.record_schema import Record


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
    done = (f for task in unit.tasks for f in plan.others_named(task) if f.state == "done")
    for found in (*linked, *done):
        if found.summary and found.summary.command_digest == digest:
            same_command.append(found)
    own = [f for f in linked if f.summary and f.summary.grid == plan.grid.source.name]
    # What it read tells a model of these parameters from one of others, for the stages after it.
    same_command.sort(key=lambda found: found.read() != unit.read())
    return next(iter(same_command + own), None)


def unfinished_predecessor(plan: Plan, unit: Unit) -> ExecutionState | None:
    """The execution that the unit would continue, but for the latest edits."""
    for found in (found for task in unit.tasks for found in plan.others_named(task)[:1]):
        assert found.summary
        if found.state != "done" and found.summary.grid == plan.grid.source.name:
            return found
    return None


def earlier_failure(plan: Plan, unit: Unit) -> str:
    """A `changed` failure belongs to the version before the change, but is this task's news."""
    before = unfinished_predecessor(plan, unit) if unit.stored is None else None
    return f"failed (changed): {before.detail}" if before and before.reason == "changed" else ""


def why_it_runs(plan: Plan, unit: Unit, outdated: Collection[str] = ()) -> str:
    """`outdated` are the versions that run again because their code has changed."""
    if unit.is_live:
        return "adopted"
    if unit.task.is_undecided:
        return "after a search's choice"
    if unit.displaces:
        return "outdated" if unit.task.version in outdated else "forced"
    if unit.summary and unit.summary.remade and unit.state == "waiting":
        return "with lost files"
    if unit.stored and unit.stored.reason:
        return f"failed before ({unit.stored.reason})"
    if unit.stored:
        return "interrupted" if unit.history else "queued before"
    if not plan.inventory or (before := _best_to_keep(plan, unit)) is None:
        return "new"
    return "reset" if before.is_retired else what_changed(plan, unit, before)


def changed_inputs(plan: Plan, unit: Unit, record: Record) -> list[Change]:
    """File by file where the archive can tell, else by pattern."""
    task, changes = unit.task, []
    for pattern in sorted({*task.inputs, *record["inputs"]}):
        before, now = record["inputs"].get(pattern), task.inputs.get(pattern)
        if before != now:
            found = (
                plan.grid.hasher.changes(pattern, before, task.excluded) if before and now else []
            )
            changes += found or [Change(pattern, None, None)]
    return changes


def what_changed(plan: Plan, unit: Unit, before: ExecutionState) -> str:
    if (record := before.execution.record()) is None:  # deleted just now
        return "new"
    task = unit.task
    if not has_its_defaults(before, task):
        return "a default's value changed"
    if record["definition"] == task.definition:
        return "something it needs changed"
    changed = list(dict.fromkeys(change.path for change in changed_inputs(plan, unit, record)))
    if record["command_digest"] != command_digest(task):
        is_default = plan.grid.defaults.differ(task, record.get("defaults", {}))
        changed.insert(0, "a default's value" if is_default else "command or env")
    return f"{abridge(changed) or 'time budget or team'} changed"


class Carried(NamedTuple):
    unit: Unit
    before: ExecutionState


def carry_over(plan: Plan, is_harmless: Callable[[Unit, Summary], bool]) -> list[Carried]:
    """The old executions that can stand for new versions. Updates the plan, but not the disk.

    Those that are harmless may differ in any way; others only in the versions of what they need.
    """
    accepted: dict[str, set[str]] = {}
    for stage in plan.grid.stages:
        for acceptance in plan.store.acceptances(stage):
            accepted.setdefault(acceptance.execution, set()).add(acceptance.definition)
    carried = []
    for unit in plan.units:
        if unit.state == "done" or unit.is_live or not (before := _best_to_keep(plan, unit)):
            continue
        assert before.summary
        definitions = {before.summary.definition, *accepted.get(before.execution.id, ())}
        is_allowed = unit.task.definition in definitions or is_harmless(unit, before.summary)
        if before.summary.command_digest != command_digest(unit.task):
            is_allowed &= not plan.grid.defaults.differ(unit.task, before.summary.defaults or {})
        is_allowed &= has_its_defaults(before, unit.task)
        if is_allowed and not before.is_retired and before.read() == unit.read():
            carried.append(Carried(unit, before))
            unit.execution, unit.stored, unit.state = before.execution, before, before.state
    return carried


def if_accepted(plan: Plan) -> tuple[Plan, list[Carried]]:
    """The plan as it would be if edits of inputs were accepted, and what waits for that."""
    is_possible = any(unit.state != "done" for unit in plan.units) and any(
        not found.is_retired for found in plan.unused()
    )
    if not is_possible:
        return plan, []

    def differs_only_in_inputs(unit: Unit, before: Summary) -> bool:
        return bool(unit.task.inputs) and before.command_digest == command_digest(unit.task)

    accepted = Plan(plan.grid, plan.inventory, earlier=plan)
    return accepted, carry_over(accepted, differs_only_in_inputs)


def _has_its_choice(found: ExecutionState, unit: Unit) -> bool:
    """Finals keep their names when another trial wins, and must not keep their results."""
    if unit.task.is_undecided:
        return False
    had = found.summary.tuned if found.summary else None
    return any(task.tuned == had for task in unit.tasks)


def _best_to_keep(plan: Plan, unit: Unit) -> ExecutionState | None:
    """Work in progress comes before an older result: that was set aside by an edit that counted."""
    done, begun = (
        found if found and _has_its_choice(found, unit) else None
        for found in (predecessor(plan, unit), unfinished_predecessor(plan, unit))
    )
    if begun is None or unit.history or not (begun.is_live or begun.history):
        return done
    if done is None or done.is_retired:
        return begun
    assert begun.summary
    has_progress = begun.is_live or any(a.outcome != "exit" for a in begun.history)
    is_same_command = begun.summary.command_digest == command_digest(unit.task)
    return begun if has_progress and is_same_command else done
