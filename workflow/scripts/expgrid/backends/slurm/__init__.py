"""Slurm: one batch job per allocation, which runs the runner and nothing else."""
