"""Stands in for the command of an attempt on several hosts, so the runner treats it like any.

It passes the warning on, writes the hosts' output into the logs, and ends them all when one fails.
"""

from __future__ import annotations

import json
import math
import os
import re
import selectors
import signal
import subprocess
import sys
import time
from collections import deque
from contextlib import suppress

from expgrid.runner.host_labels import label
from expgrid.runner.signals import Signals
from expgrid.runner.spread.protocol import ANSWER, STOPPED, WARN

_TICK_SECONDS = 0.2
_LONGEST_LINE = 64 * 1024
_REPEATED_LINES = 10
# The others may be stuck in a collective call with the host that has failed.
_LONGEST_GRACE_AFTER_FAILURE = 30
# A scheduler that takes a host away is about to stop the whole job, which is no failure.
_SCHEDULER_FOLLOWS_SECONDS = 5
_VANISHED = 255


class Host:
    def __init__(self, name: str, line: list[str], variables: dict[str, str]) -> None:
        self.name = name
        self.status: int | None = None
        self.was_stopped = False
        self.last_errors: deque[bytes] = deque(maxlen=_REPEATED_LINES)
        self._unfinished = {1: b"", 2: b""}
        pipe = subprocess.PIPE
        # Outside the family, where no warning reaches it: srun or ssh would kill the agent.
        self._process = subprocess.Popen(
            line, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0, start_new_session=True
        )
        assert self._process.stdout
        assert self._process.stderr
        self.streams = {self._process.stdout.fileno(): 1, self._process.stderr.fileno(): 2}
        self.tell(f"{json.dumps(variables)}\n".encode())

    def tell(self, words: bytes) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(words)

    def kill(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()

    def read(self, stream: int) -> None:
        log = self.streams[stream]
        if not (news := os.read(stream, _LONGEST_LINE)):
            del self.streams[stream]
        text = self._unfinished[log] + news
        for word in ANSWER.findall(text):
            if word.decode() == STOPPED:
                self.was_stopped = True
            else:
                self.status = int(word)
        # A progress bar's lines end in a carriage return.
        *lines, rest = re.split(rb"(?<=\n)|(?<=\r)(?=[^\n])", ANSWER.sub(b"", text))
        if rest and (not news or len(rest) > _LONGEST_LINE):
            lines, rest = [*lines, rest + b"\n"], b""
        self._unfinished[log] = rest
        lines = [label(self.name).encode() + line for line in lines]
        if log == 2:
            self.last_errors.extend(lines)
        _write(log, b"".join(lines))


class Relay:
    def __init__(self, plan: str) -> None:
        self._signals = Signals()
        self._runner, self._exit_file, grace, hosts = json.loads(plan)
        self._grace = min(grace, _LONGEST_GRACE_AFTER_FAILURE)
        self._hosts = [Host(*host) for host in hosts]
        self._selector = selectors.DefaultSelector()
        for host in self._hosts:
            for stream in host.streams:
                self._selector.register(stream, selectors.EVENT_READ, host)

    def run(self) -> int:
        failed = self._await_trouble()
        if failed and failed.status is None:
            self._listen_until(time.monotonic() + _SCHEDULER_FOLLOWS_SECONDS, or_stopped=True)
        if self._is_stopped() and not self._signals.is_stopping:
            os.kill(self._runner, signal.SIGTERM)  # the scheduler has signalled only its steps
        if self._is_stopped():
            failed = None
        elif failed:  # at once, or a time limit that comes while the others end would hide it
            with suppress(OSError), open(self._exit_file, "w") as file:
                print(failed.status or _VANISHED, file=file)
        for host in self._hosts:
            host.tell(WARN)
        self._listen_until(time.monotonic() + self._grace if failed else math.inf)
        for host in self._hosts:
            host.kill()
        self._listen_until(time.monotonic() + _SCHEDULER_FOLLOWS_SECONDS)
        if failed is None:
            return 128 + signal.SIGTERM if self._is_stopped() else 0
        how = f"failed with exit status {failed.status}" if failed.status else "was lost"
        _write(
            2, f"[expgrid] {failed.name} {how}, which ended the others. It last said:\n".encode()
        )
        _write(2, b"".join(failed.last_errors))
        return failed.status or _VANISHED

    def _await_trouble(self) -> Host | None:
        while self._selector.get_map() and not self._is_stopped():
            self._listen()
            for host in self._hosts:
                if host.status or (host.status is None and not host.streams):
                    return host
        return None

    def _is_stopped(self) -> bool:
        return self._signals.is_stopping or any(host.was_stopped for host in self._hosts)

    def _listen_until(self, deadline: float, *, or_stopped: bool = False) -> None:
        while time.monotonic() < deadline:
            if self._is_stopped() if or_stopped else not self._selector.get_map():
                return
            self._listen()

    def _listen(self) -> None:
        for key, _ in self._selector.select(_TICK_SECONDS):
            key.data.read(key.fd)
            if key.fd not in key.data.streams:
                self._selector.unregister(key.fd)


def _write(log: int, text: bytes) -> None:
    with suppress(OSError):  # the hosts must be warned and ended on a full disk too
        os.write(log, text)


if __name__ == "__main__":
    del os.environ["EXPGRID_FAMILY"]
    sys.exit(Relay(sys.stdin.read()).run())
