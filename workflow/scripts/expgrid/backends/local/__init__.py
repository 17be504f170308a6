"""This machine. Runners claim its GPUs; a launch only refuses what can never fit."""
