"""The adapter to Snakemake. Whatever is not its public interface is in `internals`."""

from expgrid.engine.entry import attach

__all__ = ["attach"]
