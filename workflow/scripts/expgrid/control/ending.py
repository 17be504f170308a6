"""What a launch warns of and tidies away, once it has written its tables."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from expgrid.backends.api import Backend, Scheduler
from expgrid.backends.requests import StageSite
from expgrid.control import edits
from expgrid.errors import abridge
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.report.text import printable
from expgrid.runner.code.workdir import drop_revived_paths


def warnings(project: Project, plan: Plan, *, was_interrupted: bool) -> Iterator[str]:
    if changed := project.grid.hasher.changed_since():
        problem = f"{abridge(changed)} changed during this launch, so the tables are outdated"
        yield f"warning: {printable(problem)}; repeat the command"
    if not was_interrupted and (edit := edits.unheeded_edit(project, plan)):
        yield f"warning: {printable(edit)}"


def tidy_snapshots(project: Project, plan: Plan) -> None:
    if project.grid.file.snapshot and not any(unit.is_live for unit in plan.units):
        for unit in plan.units:
            drop_revived_paths(unit.execution, str(project.root))


def tidy_scheduler(backend: Backend, sites: list[StageSite[Any]], plan: Plan) -> None:
    if isinstance(backend, Scheduler):
        done = (unit for unit in plan.units if unit.state == "done")
        backend.cleanup(sites, {a.job for unit in done for a in unit.history[-1:] if a.job})
