"""The grid's results in full: a row per run, and a summary over replicas."""

from __future__ import annotations

from collections import defaultdict

from expgrid.grid.runs import Run, value_text
from expgrid.report.csv_text import to_csv
from expgrid.report.endings import stall
from expgrid.report.measurements import CHOSEN, RUN_COLUMNS, SUMMARY_COLUMNS, Measurements
from expgrid.report.samples import take_samples
from expgrid.report.searches import chosen_values
from expgrid.report.states import worst


def runs_csv(measurements: Measurements) -> str:
    columns = run_columns(measurements)
    return to_csv(columns, zip(*columns.values(), strict=True))


def summary_csv(measurements: Measurements) -> str:
    return to_csv(*summary_table(measurements))


def run_columns(measurements: Measurements) -> dict[str, list[object]]:
    """Cells hold what the user typed or the command wrote."""
    runs, axes = measurements.grid.runs, measurements.axes
    columns: dict[str, list[object]] = {
        "experiment": [run.experiment for run in runs],
        "variant": [run.variant for run in runs],
        **{column: [run.axes[axis] for run in runs] for axis, column in axes.items()},
        "replica": [run.replica for run in runs],
    }
    params = parameters(measurements)
    taken = {*RUN_COLUMNS, *columns, *measurements.metrics}
    for key in sorted({key for own in params for key in own}):
        column = key
        while column in taken:
            column = f"params.{column}"
        taken.add(column)
        columns[column] = [own.get(key) for own in params]
    columns["state"] = [
        worst(unit.state for unit in measurements.units_of[r].values()) for r in runs
    ]
    for metric in measurements.metrics:
        columns[metric] = [measurements.value(run, metric) for run in runs]
    columns["run"] = [run.name for run in runs]
    columns["note"] = [_note(measurements, run) for run in runs]
    return columns


def summary_table(measurements: Measurements) -> tuple[list[str], list[tuple[object, ...]]]:
    """Its header and rows."""
    groups: dict[tuple[str, ...], list[Run]] = defaultdict(list)
    for run in measurements.grid.runs:
        groups[run.experiment, run.variant, *run.axes.values()].append(run)
    # No row could say this of itself, whereas edited files make some rows outdated.
    releases = {
        stage: _differing_releases(measurements, stage) for stage in measurements.grid.stages
    }
    samples = take_samples(measurements, measurements.numeric, list(groups.values()))
    rows: list[tuple[object, ...]] = []
    chosen = {run: chosen_values(own) for own in measurements.grid.searches for run in own.finals}
    for position, (group, runs) in enumerate(groups.items()):
        for metric in measurements.numeric:
            sample = samples[metric][position]
            if not sample.expected:  # the experiment skips the stage
                continue
            figures = (sample.mean, sample.std, len(sample.values), sample.expected)
            is_news = sample.values and not sample.differences.packages
            across = releases[measurements.metrics[metric][0].stage] if is_news else ""
            note = "; ".join(filter(None, (sample.note, across)))
            values = [chosen.get(runs[0], "")] if chosen else []
            rows.append((*group, metric, *figures, note, *values))
    header = ["experiment", "variant", *measurements.axes.values(), *SUMMARY_COLUMNS]
    return [*header, CHOSEN] if chosen else header, rows


def _differing_releases(measurements: Measurements, stage: str) -> str:
    packages = measurements.lineages.among_results_of(stage).packages
    return f"rows ran different releases: {', '.join(packages)}" if packages else ""


def parameters(measurements: Measurements) -> list[dict[str, str]]:
    """Of each run. Those that only one stage sees are named STAGE.KEY."""
    params = {run: dict(run.params) for run in measurements.grid.runs}
    for task in measurements.grid.tasks:
        for run in task.runs if (keys := task.stage.settings.params) else ():
            own = task.params(run)
            params.get(run, {}).update((f"{task.stage.name}.{key}", own[key]) for key in keys)
    for run in (run for search in measurements.grid.searches for run in search.finals):
        for key in run.role.values if run.role and not run.role.is_decided else ():
            del params[run][key]
    return [{key: value_text(value) for key, value in own.items()} for own in params.values()]


def _note(measurements: Measurements, run: Run) -> str:
    notes = []
    for reporter, unit in measurements.units_of[run].items():
        if unit.state == "failed":
            notes.append(f"{reporter} failed ({unit.reason})")
        elif gaps := measurements.gaps(reporter, unit):
            notes.append(f"{reporter}: {gaps}")
        if unit.state == "done" and unit.summary:
            if unit.summary.version != unit.task.version:
                notes.append(f"{reporter}: accepted after an edit")
            if unit.summary.detail:
                notes.append(f"{reporter}: {unit.summary.detail}")
            if stall(unit):
                notes.append(f"{reporter}: its last slice changed nothing in {{dir}}")
            if mixed := measurements.lineages.between_slices(unit):
                notes.append(f"{reporter}: slices ran different code: {', '.join(mixed)}")
    if marks := measurements.plan.code.outdated:
        paths = {
            path for unit in measurements.units_of[run].values() for path in marks.get(unit, ())
        }
        notes += [f"outdated: {', '.join(sorted(paths))}"] if paths else []
    return "; ".join(notes)
