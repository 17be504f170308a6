"""The other grids, of this project or another, whose results are in the same folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from expgrid.errors import UserError, describe
from expgrid.grid.load import Grid, Source
from expgrid.plan.plan import Plan
from expgrid.store import files


def plans_sharing(plan: Plan, warn: Callable[[str], None]) -> list[Plan]:
    """It comes first. Raises UserError if one of the user's own grids cannot be read."""
    plans, ours = [plan], plan.grid.source
    names = {*plan.store.grids(), *(f.summary.grid for f in plan.inventory.values() if f.summary)}
    users = {Source(ours.project, ours.project / name): os.getuid() for name in sorted(names)}
    for launcher, name in plan.owners.registered():
        project = Path(launcher["project"])
        users.setdefault(Source(project, project / name), launcher["user"])
    for source, user in users.items():
        try:
            if source != ours and files.exists(str(source.path)):
                grid = Grid(source)
                if grid.results.resolve() == plan.grid.results.resolve():
                    plans.append(Plan(grid, plan.inventory))
        except (UserError, OSError) as error:
            where = "" if source.project == ours.project else f"In {source.project}: "
            if user == os.getuid():
                remedy = "mend or remove that grid, which shares these results"
                problem = f"{where}{describe(error)}"
                raise UserError(f"{problem}\nNothing was deleted: {remedy}.") from None
            problem = f"cannot read {source.path}, with which another user shares these results"
            warn(f"{problem}; only their own results, and what those have read, are sure to stay")
    return plans


def with_upstream(plan: Plan, keys: Iterable[str]) -> set[str]:
    """These executions and those that they read, all the way up."""
    found, pending = set(), list(keys)
    while pending:
        if (key := pending.pop()) not in found:
            found.add(key)
            pending += (plan.inventory[key].read() or ()) if key in plan.inventory else ()
    return found
