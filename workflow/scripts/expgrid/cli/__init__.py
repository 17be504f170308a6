"""The `expgrid` command. It looks and manages; work is started by `snakemake` alone."""

from expgrid.cli.entry import main

program = main  # the name that an editable install of release 0.1 calls

__all__ = ["main", "program"]
