"""How the grid and the site differ from those that a launch has read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from expgrid.errors import UserError, abridge, describe
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.quantities import count


def read_again(project: Project) -> Project:
    return Project(project.grid.source, project.options)


def edited_keys(old: Project, new: Project) -> Iterator[str]:
    """A line for each file that says something else now."""
    grid = _differences(old.grid.document.data, new.grid.document.data)
    then, now = ({p.site.name: (p.site.document.data or {}).get(p.site.name)} for p in (old, new))
    site = _differences(then, now)
    for name, keys in (new.grid.source.name, grid), (new.site.document.name, site):
        if listed := abridge(keys, 8):
            yield f"Edited in {name}: {listed}"


def unheeded_edit(project: Project, plan: Plan) -> str | None:
    """For the end of a launch, whose tables show this plan."""
    name = project.grid.source.name
    try:
        if project.grid.source.read().data == project.grid.document.data:
            return None
        edited = read_again(project)
        is_elsewhere = edited.store.results != project.store.results
        now = Plan(edited.grid, edited.inventory() if is_elsewhere else plan.inventory)
        undone = (task for unit in now.units if unit.state != "done" for task in unit.tasks)
        left = sum(map(edited.is_selected, undone))
    except (UserError, OSError) as error:
        return f"{name} was edited during this launch, and work may be left: {describe(error)}"
    rest = f"work is left ({count(left, 'task')}) and " if left else ""
    problem = f"{name} was edited during this launch, so {rest}the tables show it as it was"
    return f"{problem}; repeat the command"


def _differences(old: Any, new: Any, path: tuple[str, ...] = ()) -> Iterator[str]:
    if old == new:
        return
    if not (isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new)):
        yield ".".join(path)
        return
    old, new = old or {}, new or {}
    for key in old | new:
        if key in old and key in new:
            yield from _differences(old[key], new[key], (*path, key))
        else:
            yield f"{'.'.join((*path, key))} ({'added' if key in new else 'removed'})"
