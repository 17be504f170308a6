"""Gather what the page shows, and fill in its template."""

from __future__ import annotations

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from expgrid.errors import UserError, abridge
from expgrid.grid.load import Source
from expgrid.plan.plan import Plan
from expgrid.quantities import count
from expgrid.report import states
from expgrid.report.code_lines import code_lines
from expgrid.report.dag.choices import with_choices
from expgrid.report.dag.drawing import INSTALL_GRAPHVIZ, as_picture, has_graphviz
from expgrid.report.dag.fold import fitting_coordinates, fold
from expgrid.report.measurements import Measurements
from expgrid.report.overview.failures import failures_by_cause
from expgrid.report.overview.forecast import time_left_line
from expgrid.report.overview.matrix import progress_matrix, states_by_stage
from expgrid.report.overview.usage import spans, whole_usage_line
from expgrid.report.page.charts import heat_map, replica_panels
from expgrid.report.page.curve_panels import SIDE, curves_section
from expgrid.report.page.timeline import timeline
from expgrid.report.states import grid_size
from expgrid.report.tables.joining import lay_out
from expgrid.report.tables.layout import Layout
from expgrid.report.tables.pivot import Pivot
from expgrid.report.tables.request import Request, make_request, make_requests
from expgrid.report.tables.sections import Table
from expgrid.report.text import printable

# Beyond these a page is slow to write and of no use to read. It says what it leaves out.
_MOST_CELLS = 2500
_MOST_POINTS = 5000
_MOST_VALUES_IN_OTHER_TABLES = 20_000
_MOST_MATRIX_ROWS = 60
_MOST_CAUSES = 30


def render(measurements: Measurements) -> str:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(states=states, count=count, abridge=abridge, side=SIDE)
    return environment.get_template("report.html").render(
        written=time.strftime("%Y-%m-%d %H:%M %Z"),
        results=_results(measurements),
        curves=curves_section(measurements),
        dag=_dag(measurements.plan),
        **_progress(measurements.plan),
    )


def _progress(plan: Plan) -> dict[str, Any]:
    grid = plan.grid
    matrix = progress_matrix(plan, grid.tasks, _MOST_MATRIX_ROWS)
    causes = failures_by_cause(plan.units)
    return {
        "title": printable(_title(grid.source)),
        "grid_file": printable(grid.source.name),
        "size": grid_size(grid),
        "stages": states_by_stage(plan, grid.tasks),
        "cost": filter(None, [whole_usage_line(plan), time_left_line(plan, plan.units)]),
        "notices": code_lines(plan, plan.units),
        "matrix": matrix if len(matrix.cells) <= _MOST_CELLS else None,
        "timeline": timeline([span for found in plan.inventory.values() for span in spans(found)]),
        "causes": causes[:_MOST_CAUSES],
        "more_causes": len(causes[_MOST_CAUSES:]),
    }


def _title(source: Source) -> str:
    """The project's name, and the grid's if it is not the default one."""
    path = Path(source.name)
    grid = path.parent.name if path.stem == "config" else path.stem
    return source.project.name if grid in ("", "config") else f"{source.project.name}: {grid}"


def _results(measurements: Measurements) -> dict[str, Any]:
    try:
        requests = make_requests(measurements)
    except UserError as error:
        return {"problem": printable(str(error))}
    pivots = [Pivot(measurements, request, measurements.grid.runs) for request in requests]
    pivot, request = pivots[0], requests[0]
    if (size := sum(1 for own in pivots for _ in own.cells())) > _MOST_CELLS:
        return {"problem": f"The table has {size:,} cells: see summary.csv, or `expgrid table`."}
    layout = Layout(pivot)
    has_few_points = sum(cell.n for _, cell in pivot.cells()) <= _MOST_POINTS
    others, left_out = _other_tables(measurements, request)
    return {
        "problem": None,
        "metric": printable(request.metric),
        "table": lay_out(pivots),
        "heat": heat_map(pivot, layout),
        "panels": replica_panels(pivot, layout) if has_few_points else None,
        "others": others,
        "left_out": left_out,
    }


def _other_tables(measurements: Measurements, main: Request) -> tuple[dict[str, Table], list[str]]:
    """By name, and the names of the metrics for which there is no room."""
    runs, criterion = measurements.grid.runs, main.select_on
    requests = {}
    if criterion:
        requests[f"{main.metric}, every variant"] = replace(main, select_on=None)
    if criterion and criterion.metric and criterion.metric in measurements.numeric:
        every = make_request(measurements, metric=criterion.metric, all_variants=True)
        every = replace(every, lower_is_better=criterion.lower_is_better)
        requests[f"{criterion.metric}, every variant"] = every
    metrics = [metric for metric in measurements.numeric if metric != main.metric]
    room = max(_MOST_VALUES_IN_OTHER_TABLES // len(runs), len(requests))
    can_pick = bool(criterion and criterion.metric)
    for metric in metrics[: (shown := room - len(requests))]:
        requests[metric] = make_request(measurements, metric=metric, all_variants=not can_pick)
    tables, left_out = {}, metrics[shown:]
    for name, request in requests.items():
        pivot = Pivot(measurements, request, runs)
        if sum(1 for _ in pivot.cells()) > _MOST_CELLS:
            left_out.append(name)
        else:
            layout = Layout(pivot)
            tables[printable(name)] = Table([layout.results()], layout.table().notes)
    return tables, [printable(name) for name in left_out]


def _dag(plan: Plan) -> dict[str, Any]:
    nodes = with_choices(plan, fold(plan.units, fitting_coordinates(plan.grid, plan.units)))
    if not has_graphviz():
        return {"nodes": nodes, "advice": f"For a drawing, install Graphviz: {INSTALL_GRAPHVIZ}."}
    try:
        svg = as_picture(nodes, "svg").decode()
    except (UserError, OSError) as error:
        return {"nodes": nodes, "advice": printable(str(error))}
    return {"svg": Markup(svg[svg.index("<svg") :])}  # Graphviz has escaped the labels
