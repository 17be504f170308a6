"""What the Snakefile calls first."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from expgrid.control.console import plain_errors
from expgrid.engine import internals

if TYPE_CHECKING:
    from expgrid.engine.rules import GridRules


def attach(workflow: Any) -> GridRules:
    """Load the grid, and take part in whatever Snakemake goes on to do."""
    with plain_errors():
        internals.require_supported_snakemake()
        from expgrid.engine.adapter import attached  # its imports need that Snakemake

        return attached(workflow)
