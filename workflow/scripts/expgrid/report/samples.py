"""A metric over a group of runs: its mean and deviation, and all that a reader should know."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd

from expgrid.errors import abridge
from expgrid.grid.runs import Run
from expgrid.plan.unit import Unit
from expgrid.report.aggregation import aggregate
from expgrid.report.lineage import Differences, Lineage
from expgrid.report.measurements import Measurements, Reporter
from expgrid.report.metrics import is_number


@dataclass
class Sample:
    """Only finite numbers are among its values."""

    expected: int
    mean: float | None = None
    std: float | None = None
    runs: list[Run] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    left_out: Counter[str] = field(default_factory=Counter)
    """Why the others have no value: their state, or NaN, infinite, missing or malformed."""
    unread: list[str] = field(default_factory=list)
    """Each task whose metrics could not be read, with the file and the cause."""
    lineages: set[Lineage] = field(default_factory=set)
    differences: Differences = field(default_factory=Differences)
    """Between its replicas."""
    outdated: set[str] = field(default_factory=set)
    """The files that have changed since."""
    mixed: set[str] = field(default_factory=set)
    """The files and packages that changed between the slices of a task."""
    troubled: set[str] = field(default_factory=set)
    """The tasks that crashed, were killed or saved nothing after their last warning."""

    @property
    def diverged(self) -> int:
        return self.left_out["NaN"] + self.left_out["infinite"]

    @property
    def note(self) -> str:
        notes = [f"{n} {flaw}" for flaw, n in self.left_out.items()]
        notes += [abridge(self.unread)] if self.unread else []
        remarks = {
            "outdated": sorted(self.outdated),
            "replicas ran different scripts": self.differences.files,
            "replicas ran different releases": self.differences.packages,
            "slices ran different code": sorted(self.mixed),
            "may not have saved after the warning": sorted(self.troubled),
        }
        notes += [f"{words}: {', '.join(names)}" for words, names in remarks.items() if names]
        return "; ".join(notes)


def metric_columns(
    measurements: Measurements, metrics: Sequence[str], runs: Sequence[Run]
) -> pd.DataFrame:
    """That part of the table of runs. What is not a number is NaN."""
    columns = {metric: [measurements.value(run, metric) for run in runs] for metric in metrics}
    numbers = {m: [None if isinstance(v, str) else v for v in own] for m, own in columns.items()}
    return pd.DataFrame(numbers, index=range(len(runs)), dtype=float)


def take_samples(
    measurements: Measurements, metrics: Sequence[str], groups: Sequence[Sequence[Run]]
) -> dict[str, list[Sample]]:
    """For each metric, a sample of each group."""
    by_reporter = defaultdict(list)
    for metric in dict.fromkeys(metrics):
        by_reporter[measurements.metrics[metric][0]].append(metric)
    samples = {}
    for reporter, own in by_reporter.items():
        members = [_distinct(measurements, reporter, runs) for runs in groups]
        numbers = metric_columns(measurements, own, [r for m in members for r in m.values()])
        figures = aggregate(numbers, [group for group, m in enumerate(members) for _ in m])
        for column, metric in enumerate(own):
            samples[metric] = [_described(measurements, metric, units) for units in members]
            for group, found in figures.items():
                samples[metric][group].mean, samples[metric][group].std = found[column]
    return samples


def _distinct(
    measurements: Measurements, reporter: Reporter, runs: Sequence[Run]
) -> dict[Unit, Run]:
    """A task that several runs share is one measurement, not several."""
    by_unit: dict[Unit, Run] = {}
    for run in runs:
        if unit := measurements.units_of[run].get(reporter):
            by_unit.setdefault(unit, run)
    return by_unit


def _described(measurements: Measurements, metric: str, members: dict[Unit, Run]) -> Sample:
    sample, lineages = Sample(len(members)), measurements.lineages
    for unit, run in members.items():
        if is_number(value := measurements.value(run, metric)):
            sample.runs.append(run)
            sample.values.append(float(value))
            sample.lineages.add(lineages.of(unit))
            sample.outdated.update(measurements.plan.code.outdated.get(unit, ()))
            sample.mixed.update(lineages.between_any_slices(unit))
            sample.troubled.update(measurements.troubled.get(unit, ()))
        else:
            sample.left_out[measurements.flaw(unit, value)] += 1
            if unit in measurements.unread:
                sample.unread.append(measurements.unread[unit])
    if len(sample.lineages) > 1:
        sample.differences = lineages.among(sample.lineages)
    return sample
