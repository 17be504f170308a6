"""The GPU-hours that tasks may take at most."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from expgrid.grid.model import Resources
from expgrid.grid.tasks import Task
from expgrid.quantities import count


def most_gpu_hours(tasks: Iterable[Task], resources_of: Callable[[Task], Resources]) -> str:
    """In words: what their limits allow."""
    hours, unbounded = 0.0, 0
    for task in tasks:
        resources, stage = resources_of(task), task.stage.settings
        gpus = resources.gpus * resources.nodes
        hours += gpus * (resources.time or 0) * (stage.slices + stage.retries) / 3600
        unbounded += bool(resources.gpus and resources.time is None)
    amount = f"{hours:,.0f}" if hours >= 100 else f"{hours:.3g}"
    if unbounded:
        others = f"; the others use at most {amount}" if hours else ""
        return f"no bound, since {count(unbounded, 'GPU task')} set no time{others}"
    return f"at most {amount}"
