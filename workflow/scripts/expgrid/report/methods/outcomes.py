"""What became of the runs: those that failed, diverged or have not finished."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from expgrid.errors import abridge
from expgrid.grid.runs import Run
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.measurements import Measurements
from expgrid.report.methods.document import Part
from expgrid.report.overview.usage import spans
from expgrid.report.states import tally, worst

_MOST_NAMES = 10
_CAUSES = {
    "exit": "crashed",
    "timeout": "reached the time limit",
    "oom": "ran out of memory",
    "gpu-oom": "ran out of GPU memory",
    "missing-output": "left an output missing",
    "changed": "had an input change",
    "cancelled": "cancelled",
    "lost": "lost",
    "submit": "could not be started",
}


def outcomes(measurements: Measurements, runs: Sequence[Run], units: Sequence[Unit]) -> Part:
    states = Counter(worst(u.state for u in measurements.units_of[run].values()) for run in runs)
    part = Part("Failed runs", [f"Of {count(len(runs), 'run')}: {tally(states)}."])
    failed, repeated = defaultdict(list), Counter[tuple[str, str]]()
    for unit in units:
        stage, attempts = (
            unit.task.stage.name,
            list(zip(unit.history, spans(unit.stored), strict=True)),
        )
        if unit.state == "failed":
            failed[stage, _cause(unit.reason)].append(unit.task.name)
        earlier = attempts[:-1] if unit.state == "failed" else attempts
        repeated.update((stage, _cause(a.outcome)) for a, span in earlier if span.state == "failed")
    part.add_list(
        "Tasks that failed, and are left out of all means:",
        [
            f"{s}: {len(own):,} {cause} ({abridge(own, _MOST_NAMES)})"
            for (s, cause), own in failed.items()
        ],
    )
    part.add_list(
        "Attempts that failed, and were made again:",
        [f"{stage}: {n:,} {cause}" for (stage, cause), n in repeated.items()],
    )
    part.add_list(
        "Runs that a metric's mean leaves out, since their value is NaN or infinite:",
        _diverged(measurements, runs),
    )
    part.add_list(
        "Tasks that finished, but whose metrics cannot be read:",
        [measurements.unread[unit] for unit in units if unit in measurements.unread],
    )
    if len(part.blocks) == 1:
        part.blocks.append("No task of this grid has failed, and no metric is NaN or infinite.")
    return part


def _cause(outcome: str | None) -> str:
    return _CAUSES.get(outcome or "lost", "interrupted")


def _diverged(measurements: Measurements, runs: Sequence[Run]) -> list[str]:
    metrics = defaultdict(list)
    for metric in measurements.numeric:
        values = ((run.name, measurements.value(run, metric)) for run in runs)
        if names := [n for n, v in values if isinstance(v, float) and not math.isfinite(v)]:
            metrics[tuple(names)].append(metric)
    return [
        f"{', '.join(own)}: {len(names):,} ({abridge(names, _MOST_NAMES)})"
        for names, own in metrics.items()
    ]
