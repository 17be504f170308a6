"""What `on_code_change` makes a launch do about outdated results."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from expgrid.errors import abridge
from expgrid.grid.stage_forms import every_form
from expgrid.grid.stages import CompiledStage
from expgrid.plan.code import CodeState
from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan, has_its_defaults
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.text import printable


def to_rerun(project: Project, plan: Plan) -> set[str]:
    """The versions whose own code has changed. What has read them follows by itself.

    Unfinished ones are among them: continued, they would end outdated, and be paid for twice.
    """
    stages = _stages_that(plan, "rerun")
    return {
        member.task.version
        for unit in (plan.units if stages else ())
        if _is_among(unit, stages) and plan.code.changes(unit)
        if any(map(project.is_selected, unit.tasks))
        if not any(member.is_live for member in plan.team(unit) or [unit])
        for member in plan.team(unit) or [unit]
    }


def bring_back(plan: Plan, *, is_real: bool) -> bool:
    """Swap in the results that `rerun` set aside, if their code is back. False if there are none.

    Afterwards the plan is stale, and its inventory is as the disk would be.
    """
    stages = _stages_that(plan, "rerun")
    earlier: dict[object, list[ExecutionState]] = {}
    for found in plan.inventory.values() if stages else ():
        if found.is_retired and found.state == "done" and found.execution.is_outdated():
            assert found.summary
            earlier.setdefault((found.summary.version, found.read()), []).append(found)
    candidates = {
        replace(unit, execution=found.execution, stored=found, state="done"): unit
        for unit in (plan.units if earlier else ())
        if _is_among(unit, stages) and not (unit.is_live or unit.task.team)
        if unit.state != "done" or plan.code.changes(unit)
        for found in earlier.get((unit.task.version, unit.read()), ())
        if has_its_defaults(found, unit.task)
        if not any(plan.owners.of(own.execution) for own in (found, *plan.executions_of(unit.task)))
    }
    code = CodeState(plan.grid, [*plan.units, *candidates]) if candidates else None
    returning = {
        unit: old.stored for old, unit in candidates.items() if code and code.is_unchanged(old)
    }
    for unit, result in returning.items():
        assert result
        for other in plan.executions_of(unit.task):
            other.is_retired = True
            if is_real:
                plan.store.retire(other.execution, unit.task.version, is_outdated=True)
        result.is_retired = False
        if is_real:
            result.execution.reinstate()
    return bool(returning)


def refusal(plan: Plan, wanted: Iterable[Unit]) -> str | None:
    stages, marks = _stages_that(plan, "stop"), plan.code.outdated
    units = [u for u in wanted if u in marks and _is_among(u, stages)] if marks else []
    if not units:
        return None
    paths = abridge(sorted(frozenset().union(*{marks[unit] for unit in units})), 8)
    problem = f"{printable(paths)} changed since {count(len(units), 'finished task')} ran"
    remedy = "see `expgrid diff`, and then run `expgrid accept` or `expgrid reset --outdated`"
    return f"on_code_change is stop, and {problem}; {remedy}"


def _stages_that(plan: Plan, policy: str) -> set[CompiledStage]:
    grid = plan.grid
    return {form for form in every_form(grid.stages) if grid.on_code_change(form) == policy}


def _is_among(unit: Unit, stages: set[CompiledStage]) -> bool:
    return any(task.stage in stages for task in unit.tasks)
