"""expgrid beside a textbook Snakefile, Hydra multirun and GNU parallel, as grids grow."""
