"""Links and tables: views of the whole grid, which can always be made again from the records."""

from __future__ import annotations

import os

from expgrid.plan.jobs import Plan
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.links import Links


def refresh_views(plan: Plan) -> None:
    refresh_links(plan)
    write_tables(plan)


def refresh_links(plan: Plan) -> None:
    wanted: dict[str, dict[str, Execution]] = {}
    for job in plan.jobs:
        for task in job.tasks if job.stored else ():
            wanted.setdefault(task.stage.name, {})[task.name] = job.execution
    Links(plan.store).rebuild(wanted)


def write_tables(plan: Plan) -> None:
    # pandas takes a while to import, and dry runs and drawings do without it.
    from expgrid.report.csv_text import to_csv
    from expgrid.report.results import Results

    results = Results(plan)
    folder = f"{plan.store.results}/tables"
    tables = {f"{folder}/runs.csv": results.runs, f"{folder}/summary.csv": results.summary}
    try:
        os.makedirs(folder, exist_ok=True)
        for path, table in tables.items():
            files.write_text(path, to_csv(table).encode(errors="replace").decode())
    except OSError:
        for path in tables:  # an old table would pass for the current one
            files.remove(path)
        raise
