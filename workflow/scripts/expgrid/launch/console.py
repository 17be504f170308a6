"""What a launch shows while it runs."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from expgrid.launch.controller import Launch


def say(message: str) -> None:
    """To standard error: standard output belongs to --dag."""
    print(message, file=sys.stderr, flush=True)


@contextmanager
def showing(launch: Launch) -> Iterator[None]:
    """Drop Snakemake's account of a failed runner, which hides the task's own reason."""

    def is_shown(record: logging.LogRecord) -> bool:
        return record.levelno < logging.ERROR or "expgrid.runner" not in str(record.msg)

    logger = logging.getLogger("snakemake.logging")
    logger.addFilter(is_shown)
    try:
        yield
    finally:
        logger.removeFilter(is_shown)
