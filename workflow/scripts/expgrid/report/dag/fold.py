"""Fold the jobs of a grid into few enough nodes for one screen."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from expgrid.grid.load import Grid
from expgrid.grid.model import Resources
from expgrid.grid.runs import join_name
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import State
from expgrid.plan.jobs import Job
from expgrid.report.states import tally, worst
from expgrid.report.text import printable, shorten
from expgrid.units import count

_MOST_NODES_IN_A_STAGE = 12
_WIDEST_NAME = 48


@dataclass(eq=False)
class Node:
    id: str
    stage: str
    name: str
    jobs: list[Job] = field(default_factory=list)
    gpus: set[tuple[int, str | None]] = field(default_factory=set)
    """Each number and type of GPUs that one of its jobs has."""
    needs: dict[Node, None] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return f"{self.stage} {self.name}".strip()

    @property
    def states(self) -> Counter[State]:
        return Counter(job.state for job in self.jobs)

    @property
    def state(self) -> State:
        return worst(self.states)

    @property
    def facts(self) -> list[str]:
        """The lines of its label, after the title."""
        shared = sum(len(job.tasks) for job in self.jobs)
        is_one = len(self.jobs) == 1
        size = [
            "" if is_one else count(len(self.jobs), "task"),
            self._gpu_text() + ("" if is_one else " each") if max(self.gpus)[0] else "",
            f"standing for {shared:,}" if shared > len(self.jobs) else "",
        ]
        if is_one:
            reason = f" ({self.jobs[0].reason})" if self.jobs[0].reason else ""
            return [", ".join(filter(None, [self.state + reason, *size]))]
        return [", ".join(filter(None, size)), tally(self.states)]

    def _gpu_text(self) -> str:
        numbers, types = (set(values) for values in zip(*self.gpus, strict=True))
        text = count(max(numbers), "GPU")
        text = text if len(numbers) == 1 else f"{min(numbers)} to {text}"
        return (
            f"{text} ({printable(model)})" if len(types) == 1 and (model := types.pop()) else text
        )


def fold(
    jobs: Sequence[Job],
    by: Collection[str] | None,
    resources: Callable[[Task], Resources] = Task.resources,
) -> list[Node]:
    """A node per stage and value of the coordinates in `by`; per job, if that is None."""
    nodes: dict[tuple[str, ...], Node] = {}
    node_of: dict[Job, Node] = {}
    for job in jobs:
        stage, *point = key = (job.task.stage.name, job.task.name) if by is None else _key(job, by)
        if key not in nodes:
            name = shorten(join_name(point), _WIDEST_NAME) if point else ""
            nodes[key] = Node(f"n{len(nodes)}", stage, name)
        node = node_of[job] = nodes[key]
        node.jobs.append(job)
        node.gpus.add(_gpus(job, resources(job.task)))
        node.needs.update((node_of[need], None) for need in job.needs if need in node_of)
    return list(nodes.values())


def fitting_coordinates(grid: Grid, jobs: Sequence[Job]) -> tuple[str, ...] | None:
    """The most detail that fits a screen. Replicas are folded first, then axes, then variants."""
    if max(Counter(job.task.stage.name for job in jobs).values()) <= _MOST_NODES_IN_A_STAGE:
        return None
    return next((by for by in _foldings(grid) if _fits(jobs, by)), ())


def _foldings(grid: Grid) -> Iterator[tuple[str, ...]]:
    axes = sorted(grid.file.axes, key=lambda axis: len(grid.file.axes[axis]))
    for model in ("variant", "experiment"):
        for kept in range(len(axes), -1, -1):
            yield model, *axes[:kept]
    yield from combinations(axes, 1)


def _fits(jobs: Sequence[Job], by: Collection[str]) -> bool:
    seen: dict[str, set[tuple[str, ...]]] = {}
    for job in jobs:
        (keys := seen.setdefault(job.task.stage.name, set())).add(_key(job, by))
        if len(keys) > _MOST_NODES_IN_A_STAGE:
            return False
    return True


def _key(job: Job, by: Collection[str]) -> tuple[str, ...]:
    stage, run = job.task.stage, job.task.runs[0]
    key = [stage.name]
    if "experiment" in stage.per and ("variant" in by or "experiment" in by):
        key.append(run.variant if "variant" in by else run.experiment)
    key += [value for axis, value in run.axes.items() if axis in by and axis in stage.per]
    if "replica" in by and "replica" in stage.per:
        key.append(str(run.replica))
    return tuple(key)


def _gpus(job: Job, asked: Resources) -> tuple[int, str | None]:
    """What it had, once it has run: a site or cpu=true may have changed the request."""
    if job.state in ("done", "running") and job.record and job.record["history"]:
        return len(job.record["history"][-1]["gpus"]), asked.gpu_type
    return asked.gpus, asked.gpu_type
