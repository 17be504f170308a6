"""Pick runs and tasks by the globs that users type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from expgrid.errors import UserError, abridge, suggest
from expgrid.grid.runs import Run
from expgrid.grid.tasks import Task


def split_patterns(typed: Iterable[str]) -> list[str]:
    return [pattern.strip() for text in typed for pattern in text.split(",") if pattern.strip()]


def select_runs(runs: Sequence[Run], typed: str) -> set[Run]:
    selected: set[Run] = set()
    for pattern in split_patterns([typed]) or [""]:
        if not (matches := [run for run in runs if fnmatchcase(run.name, pattern)]):
            has_prefix = any(run.name.startswith(f"{pattern}.") for run in runs)
            remedy = suggest(
                pattern, [f"{pattern}.*"] if has_prefix else (r.name for r in runs[:5000])
            )
            raise UserError(f'--config select: "{pattern}" matches no run; {remedy}')
        selected.update(matches)
    return selected


def fits(label: str, pattern: str) -> bool:
    """A pattern is a stage, a glob for names, or STAGE/NAME with globs in either."""
    stage, _, name = label.partition("/")
    return (
        fnmatchcase(label, pattern)
        if "/" in pattern
        else pattern == stage or fnmatchcase(name, pattern)
    )


def select_tasks(tasks: Sequence[Task], typed: Iterable[str]) -> list[Task]:
    """All of them if no pattern is given."""
    if not (typed := list(typed)):
        return list(tasks)
    selected: set[Task] = set()
    for pattern in split_patterns(typed) or [""]:
        if not (matches := [task for task in tasks if fits(str(task), pattern)]):
            if reason := _skipped(tasks, pattern):
                raise UserError(f'"{pattern}" matches no task, since {reason}')
            words = [*dict.fromkeys(task.stage.name for task in tasks)]
            words += [str(task) if "/" in pattern else task.name for task in tasks[:5000]]
            raise UserError(f'"{pattern}" matches no task; {suggest(pattern, words)}')
        selected.update(matches)
    return [task for task in tasks if task in selected]


def _skipped(tasks: Sequence[Task], pattern: str) -> str | None:
    """The reason, if STAGE/NAME fits runs that have other stages but not this one."""
    stage, _, name = pattern.partition("/")
    others = [task for task in tasks if fnmatchcase(task.name, name)]
    experiments = dict.fromkeys(run.experiment for task in others for run in task.runs)
    have_it = {run.experiment for task in tasks if task.stage.name == stage for run in task.runs}
    if not (others and have_it and have_it.isdisjoint(experiments)):
        return None
    subject = f"the experiment {abridge(experiments)} skips"
    if len(experiments) > 1:
        subject = f"the experiments {abridge(experiments)} skip"
    return f"{subject} {stage}; try {abridge(map(str, others))}"
