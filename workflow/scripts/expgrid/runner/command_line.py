"""How a runner is started. Queued jobs hold this line across upgrades."""

import sys

# What Snakemake sets to a job's threads, for the libraries that would otherwise take every core.
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)


def python_line(module: str) -> tuple[str, ...]:
    # -P keeps the user's own files from shadowing the standard library.
    return sys.executable, "-P", "-m", module


COMMAND = python_line("expgrid.runner")
