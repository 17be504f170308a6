"""The grid's results as data frames: a row per run, and a summary over replicas."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

import pandas as pd

from expgrid.errors import abridge
from expgrid.grid.runs import Run, value_text
from expgrid.plan.inventory import State
from expgrid.plan.jobs import Job, Plan
from expgrid.report.metrics import Measured, Metric, read_metrics

_RUN_COLUMNS = ("run", "experiment", "variant", "replica", "state", "note")
_SUMMARY_COLUMNS = ("metric", "mean", "std", "n", "expected", "note")
# A run is in the first of these states that any of its tasks is in.
_WORST_FIRST: tuple[State, ...] = ("failed", "unknown", "running", "queued", "blocked", "waiting")


def run_state(jobs: Iterable[Job]) -> State:
    states = {job.state for job in jobs}
    return next((state for state in _WORST_FIRST if state in states), "done")


def is_number(value: Metric | None) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


class Results:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.grid = plan, plan.grid
        self.jobs_of: dict[Run, dict[str, Job]] = {run: {} for run in self.grid.runs}
        for task in self.grid.tasks:
            for run in task.runs:
                self.jobs_of[run][task.stage.name] = plan.job(task)
        self._measured = {job: read_metrics(job) for job in plan.jobs if job.state == "done"}
        self._scripts: dict[Job, frozenset[tuple[str, str]]] = {}
        taken = {*_RUN_COLUMNS, *_SUMMARY_COLUMNS}
        self.axes = {a: f"axis.{a}" if a in taken else a for a in sorted(self.grid.file.axes)}
        """The column of each axis."""

    @cached_property
    def metrics(self) -> dict[str, tuple[str, str]]:
        """For each metric's column, the stage that reports it and its name there."""
        found: dict[tuple[str, str], None] = {}
        for job, measured in self._measured.items():
            found.update(dict.fromkeys((job.task.stage.name, key) for key in measured.values))
        for name, stage in self.grid.stages.items():
            if isinstance(stage.settings.metrics, dict):
                found.update(dict.fromkeys((name, key) for key in stage.settings.metrics))
        if not found and self.grid.file.report.metric:  # so that a failed grid shows n = 0
            found[list(self.grid.stages)[-1], self.grid.file.report.metric] = None
        uses = Counter([*(key for _, key in found), *_RUN_COLUMNS, *self.axes.values()])
        order = list(self.grid.stages)
        return {
            f"{stage}.{key}" if uses[key] > 1 else key: (stage, key)
            for stage, key in sorted(found, key=lambda pair: (order.index(pair[0]), pair[1]))
        }

    def value(self, run: Run, metric: str) -> Metric | None:
        stage, key = self.metrics[metric]
        measured = self._measured.get(self.jobs_of[run][stage])
        return measured.values.get(key) if measured else None

    @cached_property
    def runs(self) -> pd.DataFrame:
        """Cells hold what the user typed or the command wrote; None is an empty one."""
        runs = self.grid.runs
        columns: dict[str, list[object]] = {
            "experiment": [run.experiment for run in runs],
            "variant": [run.variant for run in runs],
            **{column: [run.axes[axis] for run in runs] for axis, column in self.axes.items()},
            "replica": [run.replica for run in runs],
        }
        params = [self._params(run) for run in runs]
        taken = {*_RUN_COLUMNS, *columns, *self.metrics}
        for key in sorted({key for own in params for key in own}):
            columns[f"params.{key}" if key in taken else key] = [own.get(key) for own in params]
        columns["state"] = [run_state(self.jobs_of[run].values()) for run in runs]
        for metric in self.metrics:
            columns[metric] = [self.value(run, metric) for run in runs]
        columns["run"] = [run.name for run in runs]
        columns["note"] = [self._run_note(run) for run in runs]
        return pd.DataFrame(columns, dtype=object)

    @cached_property
    def summary(self) -> pd.DataFrame:
        groups: dict[tuple[str, ...], list[Run]] = defaultdict(list)
        for run in self.grid.runs:
            groups[run.experiment, run.variant, *run.axes.values()].append(run)
        metrics = [metric for metric in self.metrics if not self._is_text(metric)]
        rows: list[tuple[object, ...]] = []
        samples: list[tuple[int, float]] = []
        for group, runs in groups.items():
            for metric in metrics:
                # A task that several replicas share is one measurement, not several.
                by_job = {self.jobs_of[run][self.metrics[metric][0]]: run for run in runs}
                values = {job: self.value(run, metric) for job, run in by_job.items()}
                samples += [(len(rows), float(v or 0)) for v in values.values() if is_number(v)]
                rows.append((*group, metric, len(values), self._summary_note(values)))
        keys = ["experiment", "variant", *self.axes.values()]
        table = pd.DataFrame(rows, columns=[*keys, "metric", "expected", "note"], dtype=object)
        by_row = pd.DataFrame(samples, columns=["row", "value"], dtype=float).groupby("row")[
            "value"
        ]
        statistics = by_row.agg(["mean", "std", "count"]).reindex(table.index)
        table[["mean", "std"]] = statistics[["mean", "std"]]
        table["n"] = statistics["count"].fillna(0).astype(int)
        return table[[*keys, *_SUMMARY_COLUMNS]]

    def _is_text(self, metric: str) -> bool:
        """Such as the path of the best checkpoint: it has no mean in any run."""
        values = [v for run in self.grid.runs if (v := self.value(run, metric)) is not None]
        is_headline = metric == self.grid.file.report.metric
        return bool(values) and not is_headline and all(isinstance(v, str) for v in values)

    def _params(self, run: Run) -> dict[str, str]:
        params = dict(run.params)
        for name, stage in self.grid.stages.items():
            if stage.settings.params:
                own = self.jobs_of[run][name].task.params(run)
                params.update((f"{name}.{key}", own[key]) for key in stage.settings.params)
        return {key: value_text(value) for key, value in params.items()}

    def _run_note(self, run: Run) -> str:
        notes = []
        for stage, job in self.jobs_of[run].items():
            if job.state == "failed":
                notes.append(f"{stage} failed ({job.reason})")
            elif (measured := self._measured.get(job)) and (problem := self._gaps(stage, measured)):
                notes.append(f"{stage}: {problem}")
        return "; ".join(notes)

    def _gaps(self, stage: str, measured: Measured) -> str:
        expected = (key for reporter, key in self.metrics.values() if reporter == stage)
        missing = [key for key in expected if key not in measured.values]
        return measured.problem or (f"{abridge(missing)} missing" if missing else "")

    def _summary_note(self, values: dict[Job, Metric | None]) -> str:
        left_out = Counter(self._flaw(job, v) for job, v in values.items() if not is_number(v))
        notes = [f"{n} {flaw}" for flaw, n in left_out.items()]
        digests = defaultdict(set)
        for job, value in values.items():
            for path, digest in self._scripts_run(job) if is_number(value) else ():
                digests[path].add(digest)
        if differing := sorted(path for path, seen in digests.items() if len(seen) > 1):
            notes.append(f"replicas ran different scripts: {', '.join(differing)}")
        return "; ".join(notes)

    def _flaw(self, job: Job, value: Metric | None) -> str:
        if job.state != "done":
            return job.state
        if value is None:
            return "malformed" if "malformed" in self._measured[job].problem else "missing"
        if isinstance(value, str):
            return "missing" if value == "null" else "malformed"
        return "NaN" if math.isnan(value) else "infinite"

    def _scripts_run(self, job: Job) -> frozenset[tuple[str, str]]:
        """By this job and all that it needs. An attempt that crashed was perhaps mended after."""
        if job not in self._scripts:
            history = job.record["history"] if job.record else []
            counted = (
                attempt for attempt in history if attempt["outcome"] not in ("exit", "gpu-oom")
            )
            own = frozenset(pair for attempt in counted for pair in attempt["scripts"].items())
            self._scripts[job] = own.union(*map(self._scripts_run, job.needs))
        return self._scripts[job]
