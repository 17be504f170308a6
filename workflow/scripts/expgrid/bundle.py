"""The files that ship beside the code: rules, profiles, schemas and the default grid."""

import os


def bundled(path: str) -> str:
    """Locate a file that ships with expgrid, given its path in the repository."""
    package = os.path.dirname(os.path.abspath(__file__))
    root = os.path.join(package, "_bundle")
    if not os.path.isdir(root):  # a checkout: the package is workflow/scripts/expgrid
        root = os.path.normpath(os.path.join(package, "..", "..", ".."))
    return os.path.join(root, path)
