"""Servers reached by SSH and Docker: what their runners and the controller share.

Standard library only. The runner's side is `expgrid.runner.nodes.pool`, the controller's is
`expgrid.backends.pool`.
"""
