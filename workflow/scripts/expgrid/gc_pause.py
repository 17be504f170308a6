"""Python's cycle collector would take half the time that loading a large grid takes."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_paused() -> Iterator[None]:
    """Also a decorator, for code that makes many objects and keeps them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            # Into the oldest generation, unexamined, where collections are rare.
            gc.freeze()
            gc.unfreeze()
            gc.enable()
