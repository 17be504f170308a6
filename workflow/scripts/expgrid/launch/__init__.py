"""One `snakemake` command, from its first lines to its tables."""
