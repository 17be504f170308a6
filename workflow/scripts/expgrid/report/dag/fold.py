"""Fold the jobs of a grid into few enough nodes for one screen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from expgrid.grid.load import Grid
from expgrid.grid.model import Resources
from expgrid.grid.runs import join_name
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import State
from expgrid.plan.jobs import Job
from expgrid.report.states import tally, worst
from expgrid.report.text import printable, shorten
from expgrid.units import count

_MOST_NODES_IN_A_COLUMN = 12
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
    during: dict[Node, None] = field(default_factory=dict)
    """The trainers of workers."""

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
    """A node per stage and value of the coordinates in `by`; per job, if that is None.

    Each job must follow those that it needs.
    """
    nodes: dict[tuple[str, ...], Node] = {}
    node_of: dict[Job, Node] = {}
    for job in jobs:
        stage, *point = key = _key(job, by)
        if key not in nodes:
            name = shorten(join_name(point), _WIDEST_NAME) if point else ""
            nodes[key] = Node(f"n{len(nodes)}", stage, name)
        node = node_of[job] = nodes[key]
        node.jobs.append(job)
        node.gpus.add(_gpus(job, resources(job.task)))
        node.during.update((node_of[trainer], None) for trainer in job.trainers)
        # An edge that two others imply only clutters the picture.
        implied = {need for earlier in (*job.needs, *job.trainers) for need in earlier.needs}
        node.needs.update((node_of[need], None) for need in job.needs if need not in implied)
    return list(nodes.values())


def fitting_coordinates(grid: Grid, jobs: Sequence[Job]) -> tuple[str, ...] | None:
    """The most detail that fits a screen. Replicas are folded first, then axes, then variants."""
    columns: dict[str, int] = {}
    for name, stage in grid.stages.items():
        before = [*stage.needs, *filter(None, [stage.settings.during])]
        columns[name] = 1 + max((columns[earlier] for earlier in before), default=0)

    def fits(by: Collection[str] | None) -> bool:
        seen: dict[int, set[tuple[str, ...]]] = defaultdict(set)
        for job in jobs:
            (keys := seen[columns[job.task.stage.name]]).add(_key(job, by))
            if len(keys) > _MOST_NODES_IN_A_COLUMN:
                return False
        return True

    return next(filter(fits, (None, *_foldings(grid))), ())


def _foldings(grid: Grid) -> Iterator[tuple[str, ...]]:
    axes = sorted(grid.file.axes, key=lambda axis: len(grid.file.axes[axis]))
    for model in ("variant", "experiment"):
        for kept in range(len(axes), -1, -1):
            yield model, *axes[:kept]
    yield from ((axis,) for axis in axes)


def _key(job: Job, by: Collection[str] | None) -> tuple[str, ...]:
    stage, run = job.task.stage, job.task.runs[0]
    if by is None:
        return stage.name, job.task.name
    key = [stage.name]
    if "experiment" in stage.per and ("variant" in by or "experiment" in by):
        key.append(run.variant if "variant" in by else run.experiment)
    key += [value for axis, value in run.axes.items() if axis in by and axis in stage.per]
    if "replica" in by and "replica" in stage.per:
        key.append(str(run.replica))
    return tuple(key)


def _gpus(job: Job, asked: Resources) -> tuple[int, str | None]:
    """What it had, once it has run: a site or cpu=true may have changed the request."""
    if job.state in ("done", "running") and job.history:
        return len(job.history[-1].gpus), asked.gpu_type
    return asked.gpus, asked.gpu_type
