"""What Snakemake waits for: a process, or a thread of the controller. It may die at no cost.

The work is done by a detached supervisor: one that it starts, or one that is there already.
"""

from __future__ import annotations

import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from expgrid.errors import UserError
from expgrid.inert import inert
from expgrid.runner.daemonize import GAVE_UP
from expgrid.runner.supervisor import Supervisor
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.lateness import seconds_to_recover
from expgrid.store.patience import Patience
from expgrid.store.verdict import failure_line

_POLL_SECONDS = 0.25
_MOST_SUPERVISORS = 5  # in a row that end with no verdict
_ERASE_PROGRESS_BAR = b"\r\x1b[K"


def follow(
    execution: Execution, start: Callable[[Execution], int] | None, is_wanted: Callable[[], bool]
) -> int:
    """`start` starts a supervisor, and returns the pipe of its messages. None: be one ourselves."""
    supervisors, patience = 0, Patience()
    while is_wanted():
        try:
            record = execution.required_record()
            is_in_other_hands = record["state"] != "done" and (
                execution.submission() or execution.runner_presence() != "gone"
            )
            patience.renew()
        except (OSError, UserError) as error:
            if patience.has_run_out(seconds_to_recover(execution, error)):
                raise
            is_in_other_hands = True
        if is_in_other_hands:
            time.sleep(_POLL_SECONDS)
            continue
        if record["state"] == "done":
            execution.stamp()
            return 0
        if record["state"] == "failed":
            label = execution.task()["label"]
            line = failure_line(execution, label, record["reason"], record["detail"])
            sys.stderr.write(f"{inert(line)}\n")
            return 1
        if start is None:
            return Supervisor(execution).run()
        supervisors += 1
        if supervisors > _MOST_SUPERVISORS or not _relay(execution, start(execution), is_wanted):
            break
    return 1


def _relay(execution: Execution, pipe: int, is_wanted: Callable[[], bool]) -> bool:
    """Pass on the supervisor's messages until it ends. False if there is no point in going on."""
    with open(pipe, "rb", buffering=0) as messages:
        (news := select.poll()).register(messages, select.POLLIN)
        while is_wanted():
            if news.poll(1000 * _POLL_SECONDS):
                if not (data := messages.read(4096)):
                    return True
                text = data.replace(GAVE_UP, b"")
                with suppress(OSError):  # the terminal may have hung up
                    os.write(2, _ERASE_PROGRESS_BAR * os.isatty(2) + text)
                with suppress(OSError), open(execution.file(RUNNER_LOG), "ab") as log:
                    log.write(text)
                if GAVE_UP in data:
                    break
    return False
