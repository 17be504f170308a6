"""Look at a host's GPUs and decide which a task may take. Standard library only."""
