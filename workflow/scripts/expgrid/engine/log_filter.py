"""Put the launch's display in place of Snakemake's page per task."""

from __future__ import annotations

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from expgrid.engine.log_sorter import Sorter
from expgrid.launch.console import set_foot
from expgrid.launch.controller import Launch
from expgrid.launch.display import Display


@contextmanager
def showing_progress(launch: Launch) -> Iterator[None]:
    """Unless -p or --verbose is given. Snakemake's log file and plugins still get everything."""
    logger = logging.getLogger("snakemake.logging")
    handler = next((h for h in logger.handlers if h.name == "DefaultStreamHandler"), None)
    wants_detail = launch.invocation.prints_commands or logger.isEnabledFor(logging.DEBUG)
    with ExitStack() as stack:
        logger.addFilter(_is_not_about_runner)
        stack.callback(logger.removeFilter, _is_not_about_runner)
        if handler and launch.invocation.is_real and not wants_detail:
            display = Display(launch, has_colour=not getattr(handler, "nocolor", False))
            stack.callback(display.close)
            sorter = Sorter(frozenset(launch.project.grid.stages))
            is_shown = partial(_is_shown, sorter, None if _is_quiet(handler) else display)
            handler.addFilter(is_shown)
            stack.callback(handler.removeFilter, is_shown)
        yield


def _is_shown(sorter: Sorter, display: Display | None, record: logging.LogRecord) -> bool:
    kind, execution = sorter.sort(record)
    if display is None:
        return kind in ("other", "error")
    if kind == "other":
        set_foot("")
    elif execution and kind == "start":
        display.started(execution)
    elif execution:
        display.ended(execution, vars(record).get("rule_msg") if kind == "error" else None)
    return kind == "other"


def _is_not_about_runner(record: logging.LogRecord) -> bool:
    """Snakemake's account of a failed runner hides the task's own reason."""
    return record.levelno < logging.ERROR or "expgrid.runner" not in str(record.msg)


def _is_quiet(handler: logging.Handler) -> bool:
    probes = (logging.makeLogRecord({"event": event}) for event in ("job_info", "progress"))
    return not all(map(handler.filter, probes))
