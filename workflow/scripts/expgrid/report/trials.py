"""Every trial that has its values, as columns."""

from __future__ import annotations

from expgrid.grid.runs import value_text
from expgrid.plan.plan import Plan
from expgrid.report.measurements import axis_columns
from expgrid.report.overview.usage import gpu_hours, spans
from expgrid.report.states import worst

_OWN_COLUMNS = ("trial", "rung", "score", "is_kept", "is_winner", "hours", "gpu_hours")


def trial_columns(plan: Plan) -> tuple[dict[str, list[object]], set[str]]:
    """A row for each trial at each rung. Also returns the names of the parameters' columns."""
    searches, axes = list(plan.grid.searches), axis_columns(plan.grid, _OWN_COLUMNS)
    rows = [(s, r, t) for s in searches for r in s.rungs if r.has_begun for t in r.trials]
    units = [{plan.unit(task) for task in trial.tasks if task.tuned} for *_, trial in rows]
    attempts = [[span for unit in own for span in spans(unit.stored)] for own in units]
    columns: dict[str, list[object]] = {
        "experiment": [search.experiment for search, *_ in rows],
        "variant": [search.finals[0].variant for search, *_ in rows],
    }
    for axis in (axis for axis in axes if any(axis in own.tune.per for own in searches)):
        columns[axes[axis]] = [
            search.finals[0].axes[axis] if axis in search.tune.per else None for search, *_ in rows
        ]
    columns["trial"] = [trial.point for *_, trial in rows]
    columns["rung"] = [rung.number for _, rung, _ in rows]
    outcomes: dict[str, list[object]] = {
        "state": [worst(plan.unit(task).state for task in trial.tasks) for *_, trial in rows],
        "metric": [search.tune.metric_name for search, *_ in rows],
        "score": [trial.score for *_, trial in rows],
        "is_kept": [trial in (rung.best or ()) for _, rung, trial in rows],
        "is_winner": [trial is search.winner for search, _, trial in rows],
        "hours": [sum(span.seconds for span in own) / 3600 for own in attempts],
        "gpu_hours": list(map(gpu_hours, attempts)),
        "note": [trial.flaw for *_, trial in rows],
    }
    parameters: dict[str, list[object]] = {}
    for key in dict.fromkeys(key for search in searches for key in search.tune.keys):
        name = f"params.{key}" if key in columns or key in outcomes else key
        parameters[name] = [
            value_text(trial.values[key]) if key in trial.values else None for *_, trial in rows
        ]
    return columns | parameters | outcomes, set(parameters)
