"""A command at a terminal of its own, to type into."""

import contextlib
import os
import pty
import signal
import subprocess

from harness import wait_for


class Terminal:
    def __init__(self, project, *command):
        self._screen, device = pty.openpty()
        os.set_blocking(self._screen, False)
        how = project._how() | dict.fromkeys(("stdin", "stdout", "stderr"), device)
        self.process = subprocess.Popen(["setsid", "--ctty", *command], **how)
        os.close(device)
        self.text = ""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        os.close(self._screen)

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def expect(self, text):
        wait_for(lambda: self.process.poll() is not None or text in self._read(), text)
        assert text in self._read()

    def finish(self):
        wait_for(lambda: self._read() and self.process.poll() is not None, "its end")
        assert "expgrid/cli" not in self._read(), "a traceback of ours"
        return self.process.returncode

    def _read(self):
        with contextlib.suppress(OSError):
            while more := os.read(self._screen, 4096):
                self.text += more.decode(errors="replace")
        return self.text
