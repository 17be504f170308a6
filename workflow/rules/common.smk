from expgrid.engine import attach

grid = attach(workflow)
