"""Match what the grid asks for with what the results folder holds."""
