"""Links and tables: views of the whole grid, which can always be made again from the records."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import suppress

from expgrid.errors import UserError, describe
from expgrid.gc_pause import gc_paused
from expgrid.plan.changes import if_accepted
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.report.code_lines import waiting_line
from expgrid.report.freshness import TABLES, is_shown, save_receipt, sources
from expgrid.report.measurements import Measurements
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.links import Links


@gc_paused()
def refresh_links_and_tables(
    project: Project, on_wait: Callable[[str], None] | None = None
) -> Plan:
    """Returns the plan that they now show."""
    plan = project.plan(ask_schedulers=False, on_wait=on_wait)
    if not is_shown(plan, made_from := sources(plan)):
        refresh_links(plan)
        write_tables(Measurements(plan, waiting_line(if_accepted(plan)[1])))
        save_receipt(plan, made_from)
    return plan


def refresh_links(plan: Plan) -> None:
    wanted: dict[str, dict[str, Execution]] = {}
    for unit in plan.units:
        for task in unit.tasks if unit.stored else ():
            wanted.setdefault(task.stage.name, {})[task.name] = unit.execution
    Links(plan.store).rebuild(wanted)


def write_tables(measurements: Measurements) -> list[str]:
    """Returns the paths of the files in results/tables."""
    from expgrid.report.results import runs_csv, summary_csv  # pandas takes a while to import

    runs, summary, page = (f"{measurements.plan.store.results}/{name}" for name in TABLES)
    tables = {runs: runs_csv(measurements), summary: summary_csv(measurements)}
    try:
        os.makedirs(os.path.dirname(page), exist_ok=True)
        measurements.grid.defaults.pin()
        for path, text in tables.items():
            if not (os.path.isfile(path) and files.read_bytes(path) == text.encode()):
                files.write_text(path, text)
    except OSError:
        _discard(*tables, page)
        raise
    try:
        from expgrid.report.page.content import render  # Jinja takes a while to import

        files.write_text(page, render(measurements))
    except Exception as error:  # a picture is never worth a failed launch
        _discard(page)
        why = describe(error) if isinstance(error, UserError | OSError) else repr(error)
        print(f"warning: report.html could not be drawn: {why}", file=sys.stderr)
        return [*tables]
    return [*tables, page]


def _discard(*paths: str) -> None:
    """An old table would pass for the current one."""
    for path in paths:
        with suppress(OSError):
            os.unlink(path)
