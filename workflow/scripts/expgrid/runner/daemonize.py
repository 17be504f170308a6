"""Supervisors outside the launch's session and process tree, which therefore outlive it."""

from __future__ import annotations

import os
import sys

from expgrid.errors import UserError, describe
from expgrid.runner.supervisor import Supervisor
from expgrid.store.execution import Execution

GAVE_UP = b"\0"
"""Ends a supervisor's messages if another would fare no better."""


def supervise(execution: Execution, token: str | None = None) -> int:
    if execution.team_folder() is None:
        return Supervisor(execution, token).run()
    from expgrid.runner.team.team_leader import TeamLeader

    return TeamLeader(execution, token).run()


def detach(execution: Execution) -> int:
    """Fork a supervisor. Returns the pipe of its messages."""
    reader, writer = os.pipe()
    if child := os.fork():
        os.close(writer)
        os.waitpid(child, 0)
        return reader
    try:
        os.close(reader)
        os.setsid()
        if os.fork() == 0:
            supervise_detached(execution, writer)
    finally:
        os._exit(0)


def supervise_detached(execution: Execution, messages: int) -> None:
    """In a session of its own. `messages` becomes standard output and error."""
    os.setsid()
    with open(os.devnull, "r+b") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(messages, 1)
    os.dup2(messages, 2)
    os.close(messages)
    try:
        supervise(execution)
    except (UserError, OSError) as error:
        os.write(2, os.fsencode(f"{describe(error)}\n") + GAVE_UP)
    except BaseException as error:
        sys.excepthook(type(error), error, error.__traceback__)
        os.write(2, GAVE_UP)
