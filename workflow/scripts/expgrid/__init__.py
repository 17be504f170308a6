"""Run grids of machine-learning experiments with Snakemake.

The runner imports this package for every task, so it imports next to nothing itself.
"""

from expgrid.bundle import bundled

__all__ = ["bundled"]
