"""Load grids in this process, for tests that start no launch."""

import textwrap

from expgrid.grid.load import Grid, Source


def load(folder, content):
    path = folder / "grid.yaml"
    path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    grid = Grid(Source(folder, path))
    assert grid.tasks
    return grid


def versions(folder, content):
    return {str(task): task.version for task in load(folder, content).tasks}
