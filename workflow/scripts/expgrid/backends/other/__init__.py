"""Any executor plugin that expgrid has no back end for. Snakemake then does the submitting."""
