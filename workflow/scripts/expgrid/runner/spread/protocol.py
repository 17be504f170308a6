"""What the runner, the relay and the agents say to each other.

An agent reads one line of JSON, its variables, and then waits for WARN. The end of its input,
however that comes about, means kill. It answers among the lines of the command's output.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from expgrid.runner import command_line

RELAY = command_line.python_line("expgrid.runner.spread.relay")
AGENT = command_line.python_line("expgrid.runner.spread.agent")
WARN = b"w"
STOPPED = "stopped"
"""An agent's word that somebody else has signalled it. Its only other is the exit status."""
ANSWER = re.compile(rb"\0expgrid-agent (\w+)\n")


class Peer(NamedTuple):
    host: str
    gpus: list[str] | None
    """None where the scheduler names them only on that host."""
    line: list[str]
    """Starts the agent there."""


def answer(word: object) -> bytes:
    return f"\0expgrid-agent {word}\n".encode()
