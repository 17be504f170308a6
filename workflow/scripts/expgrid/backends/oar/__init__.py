"""OAR 2.5 and OAR 3: one job per attempt, which runs the runner and nothing else."""
