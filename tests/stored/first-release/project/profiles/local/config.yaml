# This machine; the same as plain `snakemake`. config/sites.yaml says which GPUs to use.
executor: local
