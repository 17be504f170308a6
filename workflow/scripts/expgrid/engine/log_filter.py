"""Put the launch's display in place of Snakemake's page per task."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from snakemake.logging import logger
from snakemake_interface_logger_plugins.common import LogEvent

from expgrid.control.console import set_foot
from expgrid.engine.internals import narrator_of
from expgrid.engine.state import State
from expgrid.runner.command_line import COMMAND

_ABOUT_ONE_JOB = (LogEvent.JOB_INFO, LogEvent.JOB_ERROR, LogEvent.JOB_FINISHED)


def screens(workflow: Any) -> list[logging.Handler]:
    """The handlers to filter. None under -p or --verbose, or where a logger plugin draws."""
    if workflow.output_settings.printshellcmds or logger.isEnabledFor(logging.DEBUG):
        return []
    streams = (h for h in logger.handlers if isinstance(h, logging.StreamHandler))
    return [handler for handler in streams if not isinstance(handler, logging.FileHandler)]


def hide_start_up_notes() -> None:
    """Such as that the file system is taken to be shared, which expgrid requires anyway."""
    logger.addFilter(
        lambda r: narrator_of(r) != "api" or r.levelno > logging.INFO or "event" in vars(r)
    )


def hide_warnings_about(path: str) -> None:
    logger.addFilter(lambda r: r.levelno != logging.WARNING or path not in str(r.msg))


@contextmanager
def filtering(workflow: Any, state: State) -> Iterator[None]:
    """Snakemake's log file and logger plugins still get every job."""
    is_real = state.launch and state.launch.invocation.is_real
    filters: list[tuple[logging.Filterer, Any]] = [
        (logger, _is_not_about_runner),
        (logger, partial(_count_fed_jobs, state)),
        *((screen, _OwnRulesOnly(workflow, state)) for screen in screens(workflow) if is_real),
    ]
    with ExitStack() as stack:
        for filtered, each in filters:
            filtered.addFilter(each)
            stack.callback(filtered.removeFilter, each)
        yield


class _OwnRulesOnly:
    """Lets through warnings, errors, the user's own messages and the jobs of the user's rules."""

    def __init__(self, workflow: Any, state: State) -> None:
        self._quiet_rules = {*state.stage_of, *(rule.name for rule in workflow.rules if rule.norun)}
        self._shown_jobs: set[int] = set()

    def filter(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        if fields.get("event") in _ABOUT_ONE_JOB:
            number = fields.get("jobid", fields.get("job_id", -1))
            if "rule_name" in fields and fields["rule_name"] not in self._quiet_rules:
                self._shown_jobs.add(number)
            is_shown = number in self._shown_jobs
        elif record.levelno >= logging.ERROR:
            is_shown = narrator_of(record) != "scheduler"  # the launch itself names the failures
        else:
            is_shown = record.levelno > logging.INFO or narrator_of(record) is None
        if is_shown:
            set_foot("")
        return is_shown


def _is_not_about_runner(record: logging.LogRecord) -> bool:
    """Snakemake's account of a failed shell line hides the task's own reason."""
    return record.levelno < logging.ERROR or COMMAND[-1] not in str(record.msg)


def _count_fed_jobs(state: State, record: logging.LogRecord) -> bool:
    """Snakemake's table of jobs knows only those that are in the DAG just then."""
    fields = vars(record)
    if state.fed and fields.get("event") == LogEvent.RUN_INFO and "stats" in fields:
        counts = Counter({rule: state.fed[stage] for rule, stage in state.stage_of.items()})
        counts += Counter(fields["stats"]) - Counter(total=fields["stats"]["total"])
        fields["stats"] = stats = {**counts, "total": counts.total()}
        width = max(map(len, stats))
        record.msg = "Job stats:\n" + "".join(f"{r:<{width}}  {n:>6}\n" for r, n in stats.items())
    return True
