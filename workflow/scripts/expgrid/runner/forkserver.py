"""Supervisors for a launch's local tasks, forked from one process that has done the imports.

Starting Python anew would be nine tenths of what a short task costs, and forking a third of the
rest, so a supervisor that has seen its task done offers to take another. The server lives as long
as the launch's end of their socket. No supervisor at work depends on it, and idle ones end with it.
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
from importlib import import_module
from typing import NamedTuple

from expgrid import runner
from expgrid.runner.background import leave_session, supervise_for_follower
from expgrid.runner.signals import restore_defaults
from expgrid.store.execution import Execution

_LONGEST_REQUEST_BYTES = 64 * 1024


class _Message(NamedTuple):
    text: bytes
    descriptor: int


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
                command = runner.python_line("expgrid.runner.forkserver")
                subprocess.run(
                    command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, process_group=0
                )
        return self._socket


def serve(requests: socket.socket) -> None:
    import_module("expgrid.runner.nodes.local")  # a supervisor would, on demand
    if os.fork():  # leave the launch's process tree
        os._exit(0)
    os.setsid()
    os.dup2(1, 2)  # a reader of the launch's output must not wait for us
    signal.signal(signal.SIGCHLD, _collect_ended)
    gc.freeze()  # a collection in a supervisor would copy every page that it shares with us
    offers, offering = socket.socketpair(type=socket.SOCK_SEQPACKET)
    offers.setblocking(False)
    offering.setblocking(False)  # a supervisor that finds no room for its offer just ends
    while request := _receive(requests):
        with suppress(OSError):  # the follower finds the pipe closed, and asks again
            if not _pass_to_idle(request, offers) and os.fork() == 0:
                try:
                    offers.close()
                    requests.detach()  # standard input, which is about to be replaced
                    _work(request, offering)
                finally:
                    os._exit(0)
        os.close(request.descriptor)


def _pass_to_idle(request: _Message, offers: socket.socket) -> bool:
    with suppress(BlockingIOError):
        while offer := _receive(offers):
            with socket.socket(fileno=offer.descriptor) as supervisor, suppress(ConnectionError):
                socket.send_fds(supervisor, [request.text], [request.descriptor])
                return True
    return False


def _work(first: _Message, offering: socket.socket) -> None:
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    leave_session()
    request: _Message | None = first
    while request and _see_done(request):
        restore_defaults()
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with ours:
            with theirs:
                socket.send_fds(offering, [b"idle"], [theirs.fileno()])
            # Only now does the follower learn of the end, so its next request finds our offer.
            os.dup2(0, 1)
            os.dup2(0, 2)
            request = _receive(ours)


def _see_done(request: _Message) -> bool:
    folder, variables = json.loads(request.text)
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    is_done = supervise_for_follower(Execution(folder), request.descriptor)
    for name in variables:
        del os.environ[name]
    os.environ.update(before)
    return is_done


def _receive(sender: socket.socket) -> _Message | None:
    text, descriptors, _, _ = socket.recv_fds(sender, _LONGEST_REQUEST_BYTES, 1)
    return _Message(text, descriptors[0]) if text else None


def _collect_ended(*_: object) -> None:
    """With SIG_IGN the kernel would do this, but then count their CPU time nowhere."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


if __name__ == "__main__":
    serve(socket.socket(fileno=sys.stdin.fileno()))
