"""The process that Snakemake starts and waits for. It may die at any time at no cost.

The work is done by a detached supervisor: one that it starts, or one that is there already.
"""

from __future__ import annotations

import os
import select
import signal
import sys
import time
from contextlib import suppress

from expgrid.errors import UserError, describe
from expgrid.runner.supervisor import Supervisor
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.verdict import failure_line

_POLL_SECONDS = 0.25
_MOST_SUPERVISORS = 5  # in a row that end with no verdict
_GAVE_UP = b"\0"
_ERASE_PROGRESS_BAR = b"\r\x1b[K"


def follow(execution: Execution) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # the controller decides what Ctrl-C means
    parent, supervisors = os.getppid(), 0
    while os.getppid() == parent:
        if (record := execution.record()) is None:
            raise UserError(f"{execution.file('record.json')}: missing or torn; launch again")
        if record["state"] == "done":
            execution.stamp()
            return 0
        if execution.submission() or execution.runner_presence() != "gone":
            time.sleep(_POLL_SECONDS)
            continue
        task = execution.task()
        if record["state"] == "failed":
            print(failure_line(execution, record, task["label"]), file=sys.stderr)
            return 1
        if task["backend"] == "other":
            return Supervisor(execution).run()
        supervisors += 1
        if supervisors > _MOST_SUPERVISORS or not _relay(execution, _detach(execution), parent):
            break
    return 1


def supervise(execution: Execution, token: str | None = None) -> int:
    if execution.team_folder() is None:
        return Supervisor(execution, token).run()
    from expgrid.runner.team.captain import Captain

    return Captain(execution, token).run()


def _detach(execution: Execution) -> int:
    """Start a supervisor outside our session and process tree. Returns its messages' pipe."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        os.waitpid(child, 0)
        return reader
    try:
        os.setsid()
        if os.fork() == 0:
            os.close(reader)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.dup2(writer, 1)
            os.dup2(writer, 2)
            supervise(execution)
    except (UserError, OSError) as error:
        os.write(writer, os.fsencode(f"{describe(error)}\n") + _GAVE_UP)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os.write(writer, _GAVE_UP)
    finally:
        os._exit(0)


def _relay(execution: Execution, pipe: int, parent: int) -> bool:
    """Pass on the supervisor's messages until it ends. False if there is no point in going on."""
    with open(pipe, "rb", buffering=0) as messages:
        while os.getppid() == parent:
            if select.select([messages], [], [], 1)[0]:
                if not (data := messages.read(4096)):
                    return True
                text = data.replace(_GAVE_UP, b"")
                os.write(2, _ERASE_PROGRESS_BAR * os.isatty(2) + text)
                with suppress(OSError), open(execution.file(RUNNER_LOG), "ab") as log:
                    log.write(text)
                if _GAVE_UP in data:
                    break
    return False
