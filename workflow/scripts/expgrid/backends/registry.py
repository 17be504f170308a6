"""Finds the back ends. Each is a folder here, whose modules are imported when they are needed.

`backend.py` names its class BACKEND, `node.py` its NODE, and `settings.py` its SETTINGS.
"""

from __future__ import annotations

import os
from functools import cache
from importlib import import_module
from pathlib import Path

from expgrid.backends.api import Backend, Scheduler
from expgrid.backends.section import BackendSettings
from expgrid.errors import UserError, suggest

THIS_MACHINE = "local"
ANY_EXECUTOR = "other"


def sections() -> dict[str, type[BackendSettings]]:
    """Those of the site file, by back end."""
    return {
        name: import_module(f"{__package__}.{name}.settings").SETTINGS
        for name in _folders_with("settings.py")
    }


@cache
def backend_named(name: str) -> Backend:
    if name not in (known := _folders_with("backend.py")):
        raise UserError(f'no back end "{name}"; {suggest(name, known)}')
    backend: Backend = import_module(f"{__package__}.{name}.backend").BACKEND()
    return backend


def scheduler_named(name: str) -> Scheduler:
    backend = backend_named(name)
    assert isinstance(backend, Scheduler)
    return backend


def enclosing_scheduler() -> Backend | None:
    """The one in whose job this process runs."""
    backends = map(backend_named, _folders_with("backend.py"))
    return next((backend for backend in backends if backend.job_variable in os.environ), None)


def _folders_with(module: str) -> list[str]:
    return sorted(path.parent.name for path in Path(__file__).parent.glob(f"*/{module}"))
