"""What `on_code_change` makes a launch do about outdated results."""

from __future__ import annotations

from collections.abc import Iterable

from expgrid.errors import abridge
from expgrid.plan.plan import Plan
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
        if unit.task.stage.name in stages and plan.code.changes(unit)
        if any(map(project.is_selected, unit.tasks))
        if not any(member.is_live for member in plan.team(unit) or [unit])
        for member in plan.team(unit) or [unit]
    }


def refusal(plan: Plan, wanted: Iterable[Unit]) -> str | None:
    stages, marks = _stages_that(plan, "stop"), plan.code.outdated
    units = [u for u in wanted if u in marks and u.task.stage.name in stages] if marks else []
    if not units:
        return None
    paths = abridge(sorted(frozenset().union(*{marks[unit] for unit in units})), 8)
    problem = f"{printable(paths)} changed since {count(len(units), 'finished task')} ran"
    remedy = "see `expgrid diff`, and then run `expgrid accept` or `expgrid reset --outdated`"
    return f"on_code_change is stop, and {problem}; {remedy}"


def _stages_that(plan: Plan, policy: str) -> set[str]:
    return {name for name in plan.grid.stages if plan.grid.on_code_change(name) == policy}
