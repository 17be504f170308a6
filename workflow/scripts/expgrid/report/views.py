"""Links and tables: views of the whole grid, which can always be made again from the records."""

from __future__ import annotations

import hashlib
import os
import sys
from contextlib import suppress

from expgrid.allocation import bulk_allocation
from expgrid.errors import UserError, describe
from expgrid.plan.jobs import Job, Plan
from expgrid.report.measurements import Measurements
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.links import Links


@bulk_allocation()
def refresh_views(plan: Plan) -> None:
    """Unless nothing that they show, and none of their own files, has changed since."""
    path, sources = f"{plan.store.private}/views.json", _sources_fingerprint(plan)
    if files.read_json(path) == [sources, _views_fingerprint(plan)]:
        return
    refresh_links(plan)
    write_tables(Measurements(plan))
    with suppress(OSError):
        files.write_json(path, [sources, _views_fingerprint(plan)])


def _sources_fingerprint(plan: Plan) -> str:
    code = _signature(__file__)  # an upgrade may change how tables are made
    parts: list[object] = [
        plan.grid.source.name,
        plan.grid.document.text,
        code,
        len(plan.inventory),
    ]
    for job in plan.jobs:
        parts.append(job.state)
        if record := job.record:
            parts += [job.execution.key, record["attempts"], record["detail"]]
            parts.append(_metrics_signature(job) if job.state == "done" else None)
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _metrics_signature(job: Job) -> tuple[int, int] | None:
    name = job.task.stage.settings.metrics
    if isinstance(name, str) and (
        found := _signature(f"{job.execution.out}/{name.removeprefix('{dir}/')}")
    ):
        return found
    return _signature(job.execution.file("stdout.log"))


def _views_fingerprint(plan: Plan) -> str:
    tables = [f"tables/{name}" for name in ("runs.csv", "summary.csv", "report.html")]
    paths = (f"{plan.store.results}/{name}" for name in (*tables, *plan.grid.stages))
    return repr(list(map(_signature, paths)))


def _signature(path: str) -> tuple[int, int] | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_size, info.st_ctime_ns


def refresh_links(plan: Plan) -> None:
    wanted: dict[str, dict[str, Execution]] = {}
    for job in plan.jobs:
        for task in job.tasks if job.stored else ():
            wanted.setdefault(task.stage.name, {})[task.name] = job.execution
    Links(plan.store).rebuild(wanted)


def write_tables(measurements: Measurements) -> list[str]:
    """Returns the paths of the files in results/tables."""
    # pandas takes a while to import, and dry runs and drawings do without it.
    from expgrid.report.csv_text import to_csv
    from expgrid.report.results import runs_frame, summary_frame

    folder = f"{measurements.plan.store.results}/tables"
    tables = {
        f"{folder}/runs.csv": to_csv(runs_frame(measurements)),
        f"{folder}/summary.csv": to_csv(summary_frame(measurements)),
    }
    page = f"{folder}/report.html"
    try:
        os.makedirs(folder, exist_ok=True)
        for path, text in tables.items():
            files.write_text(path, text)
    except OSError:
        _discard(*tables, page)
        raise
    try:
        from expgrid.report.page import write_page

        write_page(measurements, page, tables.values())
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
