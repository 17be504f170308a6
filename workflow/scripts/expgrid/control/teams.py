"""What a launch must see to for trainers and workers, which run only as a whole."""

from __future__ import annotations

from collections.abc import Collection

from expgrid.errors import UserError
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit


def reopen_workers(plan: Plan, *, is_real: bool) -> None:
    """A worker that was stopped by a trainer's failure is done, until that trainer runs again."""
    for unit in plan.units:
        if unit.trainers and unit.state == "done" and any(t.state != "done" for t in unit.trainers):
            unit.state = "waiting"
            if is_real:
                unit.execution.unstamp()


def with_teammates(plan: Plan, execution_ids: Collection[str]) -> list[Unit]:
    """Those units in grid order, with the workers of trainers, which --until may have left out."""
    asked_for = {
        unit for unit in plan.units if execution_ids and unit.execution.id in execution_ids
    }
    for unit in [unit for unit in asked_for if unit.task.team and not unit.trainers]:
        for member in plan.team(unit):
            if member.state != "done" and member not in asked_for:
                if not member.trainers:
                    problem = f"{unit} shares its workers with {member}, which is left out"
                    raise UserError(f"{problem}; select the whole population")
                asked_for.add(member)
    return sorted(asked_for, key=lambda unit: unit.position)
