"""Read the metrics of trials that have ended into the scores from which searches choose."""

from __future__ import annotations

import math
import time
from collections.abc import Collection

from expgrid.grid.search.scores import DIVERGED, FAILED, NO_METRIC, Score
from expgrid.grid.search.search import Rung
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.sharing import with_upstream
from expgrid.plan.unit import Unit
from expgrid.report.metrics import read_metrics
from expgrid.store.lateness import file_delay
from expgrid.store.patience import once_it_shows


def failures(plan: Plan) -> set[str]:
    """To give up, for one who will not see them run again. One that was cancelled had no chance."""
    return {u.execution.id for u in plan.units if u.state == "failed" and u.reason != "cancelled"}


def rungs_of(plan: Plan) -> list[Rung]:
    return [rung for search in plan.grid.searches for rung in search.rungs]


def awaited_units(plan: Plan, rungs: list[Rung], given_up: Collection[str]) -> dict[Rung, set[str]]:
    """The executions that each rung still waits for. `given_up` have failed for good."""
    lost: set[Unit] = set()
    for unit in plan.units if rungs and given_up else ():
        is_given_up = unit.state != "done" and unit.execution.id in given_up
        if is_given_up or not lost.isdisjoint((*unit.needs, *unit.trainers)):
            lost.add(unit)
    return {
        rung: {
            unit.execution.id
            for unit in map(plan.unit, rung.tasks if rung.has_begun else ())
            if unit.state != "done" and unit not in lost
        }
        for rung in rungs
    }


def take_scores(plan: Plan, given_up: Collection[str]) -> bool:
    """Whether any are new. They are not yet on disk, and the grid's tasks may then be others."""
    scores = plan.grid.scores
    known = len(scores)
    for rung, awaited in awaited_units(plan, rungs_of(plan), given_up).items():
        metric, reporters = rung.search.tune.metric_name, rung.search.reporters
        tasks = [task for task in rung.tasks if task.stage.name in reporters and rung.has_begun]
        for task in tasks:
            old, unit = scores.of(task, metric), plan.unit(task)
            # A choice that stands is revised all at once, when its trials have ended again.
            if old and (awaited or _stands(plan, task, old)):
                continue
            is_last_word = not awaited and task.stage.name == reporters[-1]
            is_new = not old or old.execution != unit.execution.key
            if not _is_complete(unit):
                if is_last_word:
                    scores.put(task, metric, None, FAILED, None)
            elif (value := _read(unit, metric, is_patient=is_last_word and is_new)) is None:
                if is_last_word:
                    scores.put(task, metric, None, NO_METRIC, unit.execution.key)
            elif math.isfinite(value):
                scores.put(task, metric, value, "", unit.execution.key)
            else:
                scores.put(task, metric, None, DIVERGED, unit.execution.key)
    return len(scores) > known


def reported(unit: Unit, metric: str) -> float | None:
    """Its value of the metric, which need not be finite."""
    values = read_metrics(unit).values
    value = values.get(metric, values.get(metric.removeprefix(f"{unit.task.stage.name}.")))
    return None if value is None or isinstance(value, str) else float(value)


def _read(unit: Unit, metric: str, *, is_patient: bool) -> float | None:
    """A file that another host has just written may not show here yet."""
    last = unit.history[-1] if unit.history else None
    if is_patient and last and last.job and last.ended:
        seconds = file_delay(unit.execution) - max(time.time() - last.ended, 0)
        once_it_shows(lambda: reported(unit, metric) is not None, seconds)
    return reported(unit, metric)


def _is_complete(unit: Unit) -> bool:
    """A worker that its trainer's failure has stopped is done, but its figures are partial."""
    return all(own.state == "done" for own in (unit, *unit.trainers))


def _stands(plan: Plan, task: Task, score: Score) -> bool:
    """After a merge it may be of an execution that is not the current one."""
    if not (score.is_reported and score.execution):
        return False
    if not any(found.execution.key == score.execution for found in plan.executions_of(task)):
        return False
    made_from = map(plan.inventory.get, with_upstream(plan, [score.execution]))
    return all(found and not found.is_retired for found in made_from)
