"""One launch, from its first lines to its tables. It knows nothing of Snakemake."""
