"""The executions that searches count on, although no unit of the plan may read them."""

from __future__ import annotations

from collections.abc import Iterator

from expgrid.plan.plan import Plan


def kept_for_searches(plan: Plan) -> Iterator[str]:
    """Those that gave the scores, and while a choice is open, those that it may lead back to."""
    for search in plan.grid.searches:
        tasks = (task for rung in search.rungs for task in rung.tasks)
        scores = (plan.grid.scores.of(task, search.tune.metric_name) for task in tasks)
        keys = (score.execution for score in scores if score)
        yield from (
            key for key in keys if key in plan.inventory and not plan.inventory[key].is_retired
        )
    if labels := {str(task) for task in plan.grid.tasks if task.is_undecided}:
        for found in plan.unused():
            if (
                not found.is_retired
                and found.summary
                and (found.summary.tuned or found.label in labels)
            ):
                yield found.execution.key


def of_open_searches(plan: Plan) -> Iterator[str]:
    """Those of the trials that a rung to come may continue."""
    for search in plan.grid.searches:
        for rung in () if search.winner else search.rungs[:-1]:
            tasks = (task for task in rung.tasks if task.stage.continues_rungs)
            yield from (plan.unit(task).execution.key for task in tasks)
