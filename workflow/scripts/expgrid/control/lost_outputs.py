"""Results whose files have gone although unfinished tasks need them."""

from __future__ import annotations

import shlex
from collections.abc import Iterable, Iterator

from expgrid.errors import abridge
from expgrid.grid.locations import Locations
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.report.text import printable
from expgrid.store import outputs

_MOST_NAMED = 5


def declared(unit: Unit) -> list[str]:
    """Its outputs as the grid has them now. Equal tasks may each name their own."""
    return list(dict.fromkeys(p for task in unit.tasks for p in task.paths(task.stage.outputs)))


def lost_of(unit: Unit) -> list[str]:
    return outputs.lost(unit.execution, declared(unit)) if unit.state == "done" else []


def needs_of(units: Iterable[Unit]) -> Iterator[Unit]:
    """Of those that have yet to start."""
    return (need for unit in units if not unit.is_live for need in unit.needs)


def damaged_among(needs: Iterable[Unit]) -> dict[Unit, list[str]]:
    """Those that have lost files, and those that making them again would need."""
    pending = list(needs)
    checked: dict[Unit, list[str]] = {}
    while pending:
        if (need := pending.pop()) not in checked:
            checked[need] = lost_of(need)
            pending += need.needs if checked[need] else ()
    return {need: checked[need] for need in sorted(checked, key=_position) if checked[need]}


def refusal(project: Project, needs: Iterable[Unit]) -> str | None:
    if not (damaged := damaged_among(needs)):
        return None
    lines = [f"  {unit}: {abridge(names, _MOST_NAMED)}" for unit, names in damaged.items()]
    words, source = ["expgrid", "remake"], project.grid.source
    if len(damaged) <= _MOST_NAMED:
        words += map(str, damaged)
    else:
        lines[_MOST_NAMED:] = [f"  and {len(damaged) - _MOST_NAMED:,} more"]
        words += ["--config", f"select={project.options.select}"] if project.options.select else []
    words += (
        ["--configfile", source.name] if source.name != Locations.of(source.project).grid else []
    )
    return "\n".join(
        [
            "tasks that are still to run need files that are gone:",
            *map(printable, lines),
            "If they do not read those files, name in that stage's outputs only what is left.",
            "Else have them made again, which keeps all later results, and then launch:",
            f"  {shlex.join(words)}",
        ]
    )


def _position(unit: Unit) -> int:
    return unit.position
