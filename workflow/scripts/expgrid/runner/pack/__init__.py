"""A pack's command: it takes tasks from a queue, and runs a supervisor for each."""
