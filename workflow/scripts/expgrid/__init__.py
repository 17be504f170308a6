"""Run grids of machine-learning experiments with Snakemake.

The runner imports this package for every task, so it imports next to nothing itself. The API,
which needs pandas, comes on first use; `__init__.pyi` declares it for type checkers.
"""

from expgrid.bundle import bundled

__all__ = ["Results", "ResultsWarning", "bundled", "load"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("expgrid.api"), name)


def __dir__() -> "list[str]":
    return sorted({*globals(), *__all__})
