"""Which stages trials run: up to the one that reports the metric."""

from __future__ import annotations

from collections.abc import Iterable

from expgrid.grid.metric_sources import BestRow
from expgrid.grid.stage_forms import Pipeline
from expgrid.grid.stages import CompiledStage
from expgrid.grid.tune import Tune


def possible_reporters(tune: Tune, pipeline: Pipeline) -> list[str]:
    """In order. What a metrics file will hold is not known until a trial has written one."""
    metric = tune.metric_name
    fit = [name for name in pipeline if _can_score(name, tune, pipeline)]
    if (prefix := metric.partition(".")[0]) in pipeline and prefix != metric:
        return [prefix] if prefix in fit else []
    declaring = [name for name in fit if _declares(pipeline[name], metric)]
    return declaring[:1] or [n for n in fit if not isinstance(pipeline[n].settings.metrics, dict)]


def up_to(last: Iterable[str], pipeline: Pipeline) -> frozenset[str]:
    """Those stages, what they need, and the workers of all these."""
    found, pending = set(), list(last)
    while pending:
        if (name := pending.pop()) in pipeline and name not in found:
            found.add(name)
            pending += pipeline[name].before
            pending += (other for other, own in pipeline.items() if own.settings.during == name)
    return frozenset(found)


def _declares(stage: CompiledStage, metric: str) -> bool:
    source = stage.settings.metrics
    if isinstance(source, BestRow):
        return source.metric == metric
    return isinstance(source, dict) and metric in source


def _can_score(name: str, tune: Tune, pipeline: Pipeline) -> bool:
    """Behind a stage that gathers all experiments, trials would wait for their own finals."""
    earlier = (pipeline[own] for own in up_to([name], pipeline))
    shared = (stage for stage in earlier if "experiment" not in stage.per)
    gathered = (pipeline[need] for stage in shared for need in stage.before if need in pipeline)
    is_own = {"experiment", *tune.per} <= {*pipeline[name].per}
    return is_own and not any("experiment" in stage.per for stage in gathered)
