"""The launch's `sitecustomize`: once armed, it kills the launch just after it has handed a task on.

The file `trace/armed` says how long the submitting command gets to finish first.
"""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

_SUBMITS = r"\b(sbatch|oarsub) (?!--version)|expgrid\.runner"


def _start_and_die(self, args, *rest, _start=subprocess.Popen.__init__, **options):
    _start(self, args, *rest, **options)
    if re.search(_SUBMITS, args if isinstance(args, str) else " ".join(map(str, args))):
        with suppress(FileNotFoundError):
            os.rename("trace/armed", "trace/sprung")
            with open("trace/sprung") as patience, suppress(subprocess.TimeoutExpired):
                self.wait(float(patience.read()))
            os.kill(os.getpid(), signal.SIGKILL)


if any(os.path.basename(word) == "snakemake" for word in sys.orig_argv[:2]):
    subprocess.Popen.__init__ = _start_and_die
