"""The results folder: paths, records and leases.

The runner uses this package, so it imports the standard library alone. Paths are plain strings
because a launch handles tens of thousands of them.
"""
