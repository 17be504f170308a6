"""What the command line asks of a launch."""

from __future__ import annotations

from dataclasses import dataclass

from expgrid.backends.registry import THIS_MACHINE


@dataclass(frozen=True)
class Invocation:
    """The defaults describe a look at the grid, such as a drawing of the DAG."""

    backend: str = THIS_MACHINE
    is_real: bool = False
    is_dry_run: bool = False
    forced_stages: frozenset[str] = frozenset()
    chains_jobs: bool = False
    """--immediate-submit: submit everything, with dependencies, and leave."""
    prints_commands: bool = False
    shows_progress: bool = False
    has_colour: bool = False
