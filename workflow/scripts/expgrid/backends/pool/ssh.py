"""Run shell text on a host, through OpenSSH's client and the user's own configuration.

Scripts travel on standard input, so no login shell parses them and no process list shows them.
"""

from __future__ import annotations

import os
import select
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

from expgrid.backends.pool.protocol import END, framed
from expgrid.backends.pool.runtime import runtime_folder

_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=10",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=3",
    "ControlMaster=auto",
    "ControlPersist=300",
    # Meant for the user's interactive logins.
    "ClearAllForwardings=yes",
    "ForwardX11=no",
    "RemoteCommand=none",
    "RequestTTY=no",
)


class NoAnswer(Exception):
    """Nothing is known: the script may have run wholly, in part or not at all."""


class Host(NamedTuple):
    name: str
    config: str | None
    key: str
    """A digest of all that ssh knows of it."""
    has_own_socket: bool
    """The user's configuration shares connections already, perhaps past a second factor."""

    def ssh(self, lane: str = "calls") -> list[str]:
        """Without the host's name. A connection holds ten sessions, so slow ones get a lane."""
        options = [word for option in _OPTIONS for word in ("-o", option)]
        if not self.has_own_socket:
            options += ["-S", f"{runtime_folder()}/{self.key}.{lane}"]
        return ["ssh", *(["-F", self.config] if self.config else []), *options]

    def shell(self, seconds: int | None, lane: str = "calls") -> list[str]:
        """With `seconds`, the host ends the script by itself, and so frees its lock."""
        return [*self.ssh(lane), self.name, f"timeout {seconds} sh -s" if seconds else "sh -s"]


def complaint(text: str) -> str:
    """The last thing that ssh said, which follows any banner."""
    lines = (line.strip() for line in reversed(text.splitlines()))
    last = next((line for line in lines if line and not line.startswith("expgrid:")), "")
    if last.startswith("Host key verification failed"):
        return "its host key is unknown or has changed; connect once with ssh to check it"
    return last.removeprefix("ssh: ").rstrip(".") or "it does not answer"


class Session:
    """One shell on a host, which may be given several scripts in turn."""

    def __init__(self, host: Host, seconds: int | None, lane: str = "calls") -> None:
        self._heard = b""
        # Not a pipe: a shared connection's proxy would hold that open long after we have gone.
        self._complaints = os.memfd_create("ssh")
        self._client = subprocess.Popen(
            host.shell(seconds, lane),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._complaints,
            start_new_session=True,  # out of Ctrl-C's reach
        )

    def send(self, script: str, *, is_last: bool = True) -> None:
        assert self._client.stdin
        with suppress(BrokenPipeError):
            self._client.stdin.write(os.fsencode(framed(script)))
            self._client.stdin.flush()
            if is_last:
                self._client.stdin.close()

    def listen(self, seconds: float) -> str | None:
        """The whole output of the last script, or None if it is still running."""
        assert self._client.stdout
        pipe, deadline = self._client.stdout.fileno(), time.monotonic() + seconds
        while f"{END}\n".encode() not in self._heard:
            has_left = self._client.poll() is not None
            left = 0 if has_left else max(deadline - time.monotonic(), 0)
            if select.select([pipe], [], [], min(left, 1))[0]:
                self._heard += (data := os.read(pipe, 65536))
                if not data:
                    with suppress(subprocess.TimeoutExpired):
                        self._client.wait(1)
                    raise self._no_answer()
            elif has_left:
                raise self._no_answer()
            elif not left:
                return None
        heard, self._heard = self._heard, b""
        return heard.decode(errors="replace")

    def ask(self, script: str, seconds: float, *, is_last: bool = True) -> str:
        self.send(script, is_last=is_last)
        if (heard := self.listen(seconds)) is None:
            raise NoAnswer("it does not answer")
        return heard

    def close(self) -> None:
        for pipe in (self._client.stdin, self._client.stdout):
            with suppress(OSError):
                assert pipe
                pipe.close()
        self._client.kill()
        self._client.wait()
        os.close(self._complaints)

    def _no_answer(self) -> NoAnswer:
        return NoAnswer(complaint(os.pread(self._complaints, 65536, 0).decode(errors="replace")))


def ask(host: Host, script: str, seconds: int = 30) -> str:
    session = Session(host, seconds)
    try:
        return session.ask(script, seconds)
    finally:
        session.close()


def tell(host: Host, script: str) -> None:
    """Start a script whose outcome nobody waits for."""
    with open(os.memfd_create("script"), "w+b", buffering=0) as source:
        source.write(os.fsencode(framed(script)))
        source.seek(0)
        subprocess.run(
            ["sh", "-c", 'exec 3<&0; "$@" <&3 &', "sh", *host.shell(60)],
            stdin=source,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
