"""The curves of all runs as one DataFrame, in long form."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from expgrid.plan.plan import Plan
from expgrid.plan.unit import Unit
from expgrid.report.curves import Curves
from expgrid.report.measurements import axis_columns, units_by_run
from expgrid.report.text import encodable

_OWN_COLUMNS = ("stage", "task", "step", "metric", "value")


def curves_frame(plan: Plan, curves: Mapping[Unit, Curves]) -> pd.DataFrame:
    """A task that runs share is there for each. Text is categorical, since it repeats so often."""
    lines = [
        (run, unit, metric, curve)
        for run, units in units_by_run(plan).items()
        if not run.is_trial
        for unit in units.values()
        for metric, curve in curves[unit].by_metric.items()
    ]
    runs = [run for run, *_ in lines]
    lengths = np.array([len(curve.steps) for *_, curve in lines], dtype=int)

    def repeated(texts: Iterable[str]) -> pd.Categorical:
        codes, names = pd.Index(list(map(encodable, texts)), dtype=str).factorize()
        return pd.Categorical.from_codes(codes, pd.Index(names)).repeat(lengths)

    steps = np.concatenate([np.empty(0), *(curve.steps for *_, curve in lines)])
    is_whole = np.all((steps == np.floor(steps)) & (np.abs(steps) < 2**53))
    axes = axis_columns(plan.grid, _OWN_COLUMNS)
    columns = {
        "experiment": repeated(run.experiment for run in runs),
        "variant": repeated(run.variant for run in runs),
        **{column: repeated(run.axes[axis] for run in runs) for axis, column in axes.items()},
        "replica": np.array([run.replica for run in runs], dtype=int).repeat(lengths),
        "run": repeated(run.name for run in runs),
        "stage": repeated(unit.task.stage.name for _, unit, *_ in lines),
        "task": repeated(str(unit) for _, unit, *_ in lines),
        "step": steps.astype(int) if is_whole else steps,
        "metric": repeated(metric for _, _, metric, _ in lines),
        "value": np.concatenate([np.empty(0), *(curve.values for *_, curve in lines)]),
    }
    return pd.DataFrame(columns, copy=False)
