"""Load grids in this process, for tests that start no launch."""

import textwrap

from expgrid.grid.load import Grid, Source
from expgrid.grid.script import render_script


def load(folder, content):
    path = folder / "grid.yaml"
    path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
    grid = Grid(Source(folder, path))
    assert grid.tasks
    return grid


def versions(folder, content):
    return {str(task): task.version for task in load(folder, content).tasks}


ON_TWO_NODES = """
    experiments: {a: {}}
    stages:
      train:
        command: |
          mkdir -p {dir}/{node_rank}
          set -- rank{node_rank} {dir}/{node_rank}; . ./tools.sh
          echo "{node_rank} of {nodes} at {master_addr}:{port} $PET_NODE_RANK" {gpu_ids} $PWD
          echo "score=1{node_rank}" | grep =10 || true
          %s
        resources: {nodes: 2, gpus: 1, time: 10m}
        metrics: {score: '^score=(\\d+)'}
        grace: 5s
"""


def scripts(grid):
    return {str(t): render_script(t, lambda other: f"/{other}", "py") for t in grid.tasks}
