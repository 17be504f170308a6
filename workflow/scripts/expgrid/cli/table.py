"""expgrid table"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_project_options, open_project
from expgrid.report.results import Results
from expgrid.report.views import write_tables


def configure(parser: ArgumentParser) -> None:
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    plan = open_project(arguments).plan()
    write_tables(plan)
    summary = Results(plan).summary.drop(columns="experiment")
    if metric := plan.grid.file.report.metric:
        summary = summary[summary["metric"] == metric]
    print(summary.to_string(index=False, float_format="{:.3f}".format))
