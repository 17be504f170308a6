"""What `snakemake --report` takes from expgrid: fresh tables, and a page that points to them."""

from __future__ import annotations

import os
from collections.abc import Callable

from expgrid.control.console import say
from expgrid.engine.rules import GridRules
from expgrid.engine.state import Wildcards
from expgrid.errors import describe
from expgrid.report.links_and_tables import write_tables
from expgrid.report.measurements import Measurements

FRONT_PAGE = os.path.join(os.path.dirname(__file__), "snakemake_report.rst")


def tables_for_report(
    grid: GridRules, flag: Callable[..., str]
) -> Callable[[Wildcards], list[str]]:
    """An input function. `flag` is Snakemake's `report`. Other commands get no files from it."""

    def tables(_: Wildcards) -> list[str]:
        if not grid.state.is_reporting:
            return []
        try:
            paths = write_tables(Measurements(grid.state.agenda.plan))
        except OSError as error:  # a colleague's folder, say
            say(f"warning: the report has no tables: {describe(error)}")
            return []
        return [
            flag(os.path.relpath(path), category="Tables", labels={"file": os.path.basename(path)})
            for path in paths
        ]

    return tables
