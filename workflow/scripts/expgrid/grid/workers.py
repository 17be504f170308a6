"""The rules for a worker stage's keys."""

from __future__ import annotations

from expgrid.errors import suggest
from expgrid.grid.model import Stage


def worker_fault(stage: Stage, stages: dict[str, Stage]) -> tuple[str, str] | None:
    """The key at fault and the problem, if there is one."""
    given = stage.model_fields_set
    if stage.during is None:
        keys = sorted(given & {"copies", "ready"})
        return (keys[0], "belongs to a worker stage; add during, or remove it") if keys else None
    trainers = [name for name, other in stages.items() if other.during is None]
    if stage.during not in trainers:
        remedy = suggest(stage.during, trainers)
        return "during", f'"{stage.during}" is no stage that can have workers; {remedy}'
    if stage.during in (stage.needs or ()):
        return "needs", f"workers run during {stage.during}, so they cannot need it; remove it"
    timed = ["resources"] * (stage.resources.time is not None) + sorted(
        given & {"slices", "on_timeout"}
    )
    if timed:
        return timed[0], f"workers run as long as {stage.during} does; set time and slices there"
    if stage.local != stages[stage.during].local:
        return "local", f"workers run where {stage.during} does; give both the same local"
    if stage.ready and "{" in stage.ready.removeprefix("{dir}/"):
        return "ready", "takes no placeholders; write a path under the trainer's folder, like ip"
    return None
