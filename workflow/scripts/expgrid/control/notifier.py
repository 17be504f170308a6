"""Run the site's `notify` command at a launch's first failure, and at its end however it comes."""

from __future__ import annotations

import signal
import socket
import subprocess
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress

from expgrid.control.console import say
from expgrid.errors import describe
from expgrid.plan.project import Project
from expgrid.report.text import printable, shorten, without_terminal_codes

LONGEST_SECONDS = 20
_ORDER_SECONDS = 5
"""For which the last message lets the first one get ahead."""
_WIDEST_LINE = 300
# Nothing is written to its input, which ends when the launch dies.
_IF_KILLED = 'read -r _; text=$1; shift; printf %s "$text" | "$@"'
_KILLED = "Tasks that had started or were submitted go on. Repeat the command to run the rest."


class Notifier:
    """It is silent until it follows a project."""

    def __init__(self) -> None:
        self._command = self._root = self._origin = ""
        self._sentinel: subprocess.Popen[bytes] | None = None
        self._first: threading.Thread | None = None
        self._lock = threading.Lock()
        self.summary: list[str] = []
        """For the last message. A launch that crashes may leave none."""

    @property
    def is_on(self) -> bool:
        return bool(self._command)

    @property
    def awaits_failure(self) -> bool:
        return self.is_on and not self._first

    def follow(self, project: Project) -> None:
        """Called again with each later reading of the files."""
        if (command := project.site.site.notify.strip()) == self._command:
            return
        self._command, self._root = command, str(project.root)
        self._origin = f"{project.grid.source.name} in {project.root} on {socket.gethostname()}"
        self._dismiss_sentinel()
        if command:
            self._post_sentinel()

    def failed(self, task: str, lines: Iterable[str]) -> None:
        """From any thread. It returns at once."""
        with self._lock:
            if self.awaits_failure:
                text = self._text(f"first failure, in {task}; the launch goes on", lines)
                self._first = self._begin_to_send(text)

    def ended(self, how: str, error: str = "") -> None:
        """Ctrl-C ends only the wait: the command keeps its time, and the launch its status."""
        if not self.is_on:
            return
        handler = signal.signal(signal.SIGINT, signal.default_int_handler)
        with suppress(KeyboardInterrupt):
            self._dismiss_sentinel()
            if self._first:
                self._first.join(_ORDER_SECONDS)
            text = self._text(f"the launch {how}", [*error.splitlines()[:3], *self.summary])
            self._begin_to_send(text).join()
            if self._first:
                self._first.join()
        signal.signal(signal.SIGINT, handler)

    def _text(self, headline: str, lines: Iterable[str]) -> str:
        """Users' text never begins a line, where `mail` would take ~ or a lone dot for an order."""
        body = (f"  {own}" for line in lines for own in line.split("\n"))
        shown = map(without_terminal_codes, [f"expgrid: {headline}", f"Grid {self._origin}", *body])
        return "".join(f"{shorten(printable(line), _WIDEST_LINE)}\n" for line in shown)

    def _words(self) -> list[str]:
        """`timeout` ends the whole process group, also if the launch is gone by then."""
        limit = ["timeout", "--signal=KILL", str(LONGEST_SECONDS)]
        return [*limit, "bash", "-e", "-o", "pipefail", "-c", self._command]

    def _begin_to_send(self, text: str) -> threading.Thread:
        (thread := threading.Thread(target=self._send, args=(text,), daemon=True)).start()
        return thread

    def _send(self, text: str) -> None:
        try:
            # Not a pipe, which a mailer that delivers in the background would hold open.
            with tempfile.TemporaryFile() as output:
                code = subprocess.run(
                    self._words(),
                    input=text.encode(),
                    stdout=subprocess.DEVNULL,
                    stderr=output,
                    cwd=self._root,
                    start_new_session=True,  # out of the reach of Ctrl-C and a hang-up
                ).returncode
                output.seek(max(output.seek(0, 2) - _WIDEST_LINE, 0))
                last_words = output.read(_WIDEST_LINE).decode(errors="replace").splitlines()[-1:]
        except (OSError, ValueError) as error:
            return _warn(f"could not be run: {describe(error)}")
        if code == -signal.SIGKILL:
            _warn(f"was killed; it has {LONGEST_SECONDS} s")
        elif code:
            _warn(": ".join([f"ended with status {code}", *last_words]))
        return None

    def _post_sentinel(self) -> None:
        text = self._text("the launch was killed", [_KILLED])
        with suppress(OSError, ValueError):  # `_send` will say why
            self._sentinel = subprocess.Popen(
                ["sh", "-c", _IF_KILLED, "expgrid-notify", text, *self._words()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd=self._root,
                start_new_session=True,
            )

    def _dismiss_sentinel(self) -> None:
        if sentinel := self._sentinel:
            self._sentinel = None
            sentinel.kill()
            sentinel.communicate()


def _warn(problem: str) -> None:
    say(printable(f"warning: the site's notify command {problem}"))
