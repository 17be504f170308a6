"""Fold the units of a grid into few enough nodes for one screen."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from expgrid.grid.load import Grid
from expgrid.grid.model import Resources
from expgrid.grid.runs import TRIAL, join_name
from expgrid.grid.tasks import Task
from expgrid.plan.inventory import State
from expgrid.plan.unit import Unit
from expgrid.quantities import count
from expgrid.report.budget import most_gpu_hours
from expgrid.report.states import tally, worst
from expgrid.report.text import printable, shorten

_MOST_NODES_IN_A_COLUMN = 12
_WIDEST_NAME = 48


@dataclass(eq=False)
class Node:
    id: str
    stage: str
    name: str
    units: list[Unit] = field(default_factory=list)
    gpus: set[tuple[int, str | None]] = field(default_factory=set)
    """Each number and type of GPUs that one of its units has."""
    needs: dict[Node, None] = field(default_factory=dict)
    to_come: str = ""
    """For the trials and finals of searches: the GPU-hours that they may still take."""
    during: dict[Node, None] = field(default_factory=dict)
    """The trainers of workers."""

    @property
    def title(self) -> str:
        return f"{self.stage} {self.name}".strip()

    @property
    def states(self) -> Counter[State]:
        return Counter(unit.state for unit in self.units)

    @property
    def state(self) -> State:
        return worst(self.states)

    @property
    def facts(self) -> list[str]:
        """The lines of its label, after the title."""
        shared = sum(len(unit.tasks) for unit in self.units)
        is_one = len(self.units) == 1
        size = [
            "" if is_one else count(len(self.units), "task"),
            self._gpu_text() + ("" if is_one else " each") if max(self.gpus)[0] else "",
            f"standing for {shared:,}" if shared > len(self.units) else "",
        ]
        if is_one:
            reason = f" ({self.units[0].reason})" if self.units[0].reason else ""
            lines = [", ".join(filter(None, [self.state + reason, *size]))]
        else:
            lines = [", ".join(filter(None, size)), tally(self.states)]
        return [*lines, f"GPU-hours: {self.to_come}"] if self.to_come else lines

    def _gpu_text(self) -> str:
        numbers, types = (set(values) for values in zip(*self.gpus, strict=True))
        text = count(max(numbers), "GPU")
        text = text if len(numbers) == 1 else f"{min(numbers)} to {text}"
        return (
            f"{text} ({printable(model)})" if len(types) == 1 and (model := types.pop()) else text
        )


def fold(
    units: Sequence[Unit],
    by: Collection[str] | None,
    resources: Callable[[Task], Resources] = Task.resources,
) -> list[Node]:
    """A node per stage and value of the coordinates in `by`; per unit, if that is None.

    Each unit must follow those that it needs.
    """
    nodes: dict[tuple[str, ...], Node] = {}
    node_of: dict[Unit, Node] = {}
    for unit in units:
        stage, *point = key = _key(unit, by)
        if key not in nodes:
            name = shorten(join_name(point), _WIDEST_NAME) if point else ""
            nodes[key] = Node(f"n{len(nodes)}", stage, name)
        node = node_of[unit] = nodes[key]
        node.units.append(unit)
        node.gpus.add(_gpus(unit, resources(unit.task)))
        node.during.update((node_of[trainer], None) for trainer in unit.trainers)
        # An edge that two others imply only clutters the picture.
        implied = {need for earlier in (*unit.needs, *unit.trainers) for need in earlier.needs}
        node.needs.update((node_of[need], None) for need in unit.needs if need not in implied)
    for node in nodes.values():
        tasks = [unit.task for unit in node.units if unit.task.tuned and unit.state != "done"]
        if tasks and max(node.gpus)[0]:
            node.to_come = most_gpu_hours(tasks, resources).partition(", since")[0]
    return list(nodes.values())


def fitting_coordinates(grid: Grid, units: Sequence[Unit]) -> tuple[str, ...] | None:
    """The most detail that fits a screen. Replicas are folded first, then axes, then variants."""
    columns: dict[str, int] = {}
    for name, stage in grid.stages.items():
        columns[name] = 1 + max((columns[earlier] for earlier in stage.before), default=0)

    def fits(by: Collection[str] | None) -> bool:
        seen: dict[int, set[tuple[str, ...]]] = defaultdict(set)
        for unit in units:
            (keys := seen[columns[unit.task.stage.name]]).add(_key(unit, by))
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


def _key(unit: Unit, by: Collection[str] | None) -> tuple[str, ...]:
    stage, run = unit.task.stage, unit.task.runs[0]
    if by is None:
        return stage.name, unit.task.name
    key = [stage.name]
    is_per_variant = "experiment" in stage.per
    if (is_per_variant or stage.experiment) and ("variant" in by or "experiment" in by):
        key.append(run.variant if is_per_variant and "variant" in by else run.experiment)
    key += [value for axis, value in run.axes.items() if axis in by and axis in stage.per]
    if "replica" in by and "replica" in stage.per:
        key.append(TRIAL if run.is_trial else str(run.replica))
    if is_per_variant and run.role and run.role.rung is not None:
        key.append(f"trials-{run.role.rung + 1}" if _has_rungs(unit.task) else "trials")
    return tuple(key)


def _has_rungs(task: Task) -> bool:
    return task.file.tunes[task.runs[0].experiment].halving is not None


def _gpus(unit: Unit, asked: Resources) -> tuple[int, str | None]:
    """What it had, once it has run: a site or cpu=true may have changed the request."""
    if unit.state in ("done", "running") and unit.history:
        return len(unit.history[-1].gpus) * (len(unit.history[-1].hosts) or 1), asked.gpu_type
    return asked.gpus * asked.nodes, asked.gpu_type
