"""What a launch, `check`, `status` and the report say about the code of finished tasks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from expgrid.errors import abridge
from expgrid.plan.changes import Carried
from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.text import printable

UNACCEPTED = "These are results from before an edit of inputs, which are not yet accepted."
_MOST_FILES = 8


def code_lines(plan: Plan, units: Sequence[Unit]) -> Iterator[str]:
    code = plan.code
    if line := outdated_line(plan, units):
        yield line
        yield "  See `expgrid diff`; then `expgrid accept` them, or `expgrid reset --outdated`."
    unseen = {i for i, use in code.uses.items() if use is None or use.get("is_unseen")}
    if names := _users(unseen, units):
        yield printable(
            f"The imports of {abridge(names)} are not on record, so edits to them go unnoticed. "
            "The cause may be a script that replaces PYTHONPATH, python -I, or a Python before 3.8."
        )
    folders = {f for use in code.uses.values() if use for f in use.get("data_sets", ())}
    if folders := {folder for folder in folders if not _is_input(folder, plan)}:
        yield printable(
            f"Tasks read too many files in {abridge(sorted(folders))} to follow them. "
            "To notice changes there, list it under inputs."
        )


def outdated_line(plan: Plan, units: Sequence[Unit]) -> str | None:
    outdated = plan.code.outdated
    if not (marked := [unit for unit in units if unit in outdated] if outdated else []):
        return None
    stages = Counter(task.stage.name for unit in marked for task in unit.tasks)
    paths = sorted(frozenset().union(*{outdated[unit] for unit in marked}))
    return printable(
        f"{count(stages.total(), 'finished task')} outdated by changes to "
        f"{abridge(paths, _MOST_FILES)} ({', '.join(f'{n:,} {s}' for s, n in stages.items())})."
    )


def absence_line(plan: Plan) -> str | None:
    if not plan.absent:
        return None
    names = printable(abridge(plan.absent, _MOST_FILES))
    return f"Not here, so edits since the last launch cannot be seen: {names}."


def waiting_line(waiting: Sequence[Carried]) -> str | None:
    done = sum(len(unit.tasks) for unit, before in waiting if before.state == "done")
    begun = sum(before.state != "done" for _, before in waiting)
    amounts = [count(done, "result")] * bool(done) + [count(begun, "unfinished task")] * bool(begun)
    line = (
        f"{' and '.join(amounts)} from before an edit of inputs can be kept with `expgrid accept`"
    )
    if done:
        return f"{line}, and seen with `expgrid table --with-unaccepted`."
    return f"{line}." if begun else None


def _users(use_ids: set[str], units: Sequence[Unit]) -> list[str]:
    return [
        str(unit)
        for unit in (units if use_ids else ())
        if unit.state == "done" and any(use_ids.intersection(a.code or ()) for a in unit.history)
    ]


def _is_input(folder: str, plan: Plan) -> bool:
    return any(path.startswith(f"{folder}/") for path in plan.grid.hasher.paths())
