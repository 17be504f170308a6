"""Supervisors for a launch's local tasks, forked from one process that has done the imports.

Starting Python anew would be nine tenths of what a short task costs. The server lives as long as
the launch's end of their socket, and no supervisor depends on it.
"""

from __future__ import annotations

import gc
import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from expgrid.errors import UserError
from expgrid.runner import command_line
from expgrid.runner.daemonize import supervise_detached
from expgrid.runner.node import node_class
from expgrid.store.execution import Execution

_LONGEST_REQUEST_BYTES = 64 * 1024


class ForkServer:
    """The launch's side. The server is started on first use, and again if it has died."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self._lock = threading.Lock()

    def start(self, execution: Execution, variables: dict[str, str]) -> int:
        """Start a supervisor with these further variables. Returns the pipe of its messages."""
        request = json.dumps([execution.path, variables]).encode()
        reader, writer = os.pipe()
        try:
            with self._lock:
                try:
                    socket.send_fds(self._connection(), [request], [writer])
                except ConnectionError:
                    self.close()
                    socket.send_fds(self._connection(), [request], [writer])
        except BaseException:
            os.close(reader)
            raise
        finally:
            os.close(writer)
        return reader

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _connection(self) -> socket.socket:
        if self._socket is None:
            self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                command = command_line.python_line("expgrid.runner.forkserver")
                subprocess.run(
                    command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0
                )
        return self._socket


def serve(requests: socket.socket) -> None:
    if os.fork():  # leave the launch's process tree
        os._exit(0)
    os.setsid()
    os.dup2(1, 2)  # a reader of the launch's output must not wait for us
    signal.signal(signal.SIGCHLD, _collect_ended)
    while True:
        request, pipes, _, _ = socket.recv_fds(requests, _LONGEST_REQUEST_BYTES, 1)
        if not request:
            return
        folder, variables = json.loads(request)
        execution = Execution(folder)
        with suppress(OSError, UserError):
            node_class(execution.task())  # imported here once, not in every supervisor
        gc.freeze()  # a collection in a supervisor would copy every page that it shares with us
        with suppress(OSError):  # the follower finds the pipe closed, and asks again
            if os.fork() == 0:
                requests.detach()  # standard input, which is about to be replaced
                _supervise(execution, variables, pipes[0])
        os.close(pipes[0])


def _supervise(execution: Execution, variables: dict[str, str], messages: int) -> NoReturn:
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.environ.update(variables)
        supervise_detached(execution, messages)
    finally:
        os._exit(0)


def _collect_ended(*_: object) -> None:
    """With SIG_IGN the kernel would do this, but then count their CPU time nowhere."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    serve(socket.socket(fileno=sys.stdin.fileno()))
