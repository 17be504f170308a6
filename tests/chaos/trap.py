"""The launch's `sitecustomize`: once armed, it kills the launch just after it has handed a task on.

The file `trace/armed` says how long the submitting command gets to finish first.
"""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress

_SUBMITS = r"\b(sbatch|oarsub|qsub) (?!--version)|expgrid\.runner "


def _die_if_armed(wait):
    with suppress(FileNotFoundError):
        os.rename("trace/armed", "trace/sprung")
        with open("trace/sprung") as patience, suppress(subprocess.TimeoutExpired):
            wait(float(patience.read()))
        os.kill(os.getpid(), signal.SIGKILL)


def _start_and_die(self, args, *rest, _start=subprocess.Popen.__init__, **options):
    _start(self, args, *rest, **options)
    if re.search(_SUBMITS, args if isinstance(args, str) else " ".join(map(str, args))):
        _die_if_armed(self.wait)


def _ask_fork_server_and_die(*request, _send=socket.send_fds):
    _send(*request)
    _die_if_armed(lambda _: None)


if any(os.path.basename(word) == "snakemake" for word in sys.orig_argv[:2]):
    subprocess.Popen.__init__ = _start_and_die
    socket.send_fds = _ask_fork_server_and_die
