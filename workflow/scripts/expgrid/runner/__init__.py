"""Runs one task on its node, from its task file. Standard library only, and quick to start."""

import sys

# -P keeps the user's own files from shadowing the standard library.
COMMAND = (sys.executable, "-P", "-m", "expgrid.runner")
