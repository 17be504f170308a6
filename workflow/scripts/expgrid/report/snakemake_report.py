"""What `snakemake --report` takes from expgrid: fresh tables, and a page that points to them."""

from __future__ import annotations

import logging
import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

from expgrid.errors import describe
from expgrid.report.measurements import Measurements
from expgrid.report.views import write_tables

if TYPE_CHECKING:
    from expgrid.launch.rules import GridRules, Wildcards

FRONT_PAGE = os.path.join(os.path.dirname(__file__), "snakemake_report.rst")


def tables_for_report(
    grid: GridRules, flag: Callable[..., str]
) -> Callable[[Wildcards], list[str]]:
    """An input function. `flag` is Snakemake's `report`. Other commands get no files from it."""

    def tables(_: Wildcards) -> list[str]:
        if not any(word.partition("=")[0] in ("--report", "--reporter") for word in sys.argv):
            return []

        def is_about_other_file(record: logging.LogRecord) -> bool:
            """Tasks have records instead of Snakemake's metadata, so nothing is amiss."""
            return f"Missing metadata for file {grid.results}/store/" not in str(record.msg)

        logging.getLogger("snakemake.logging").addFilter(is_about_other_file)
        try:
            paths = write_tables(Measurements(grid.launch.plan))
        except OSError as error:  # a colleague's folder, say
            print(f"warning: the report has no tables: {describe(error)}", file=sys.stderr)
            return []
        return [
            flag(os.path.relpath(path), category="Tables", labels={"file": os.path.basename(path)})
            for path in paths
        ]

    return tables
