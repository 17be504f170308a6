"""Call a scheduler's own commands, and word its refusals."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from expgrid.backends.answers import JobStatus, Refused, Unreachable
from expgrid.store.execution import Execution
from expgrid.store.lateness import file_delay
from expgrid.store.record_schema import LONGEST_DEFAULT_GRACE, TaskFile, has_verdict

_TIMEOUT_SECONDS = 120
_RECORD_SECONDS = 10


def call(
    command: Sequence[str], env: Mapping[str, str] | None = None, cwd: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Raises Unreachable if the command gave no answer at all."""
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            env=env,
            cwd=cwd,
            start_new_session=True,  # Ctrl-C must not cut a submission short
        )
    except OSError as error:
        raise Unreachable(f"{command[0]}: {error.strerror}") from None
    with process:
        try:
            stdout, stderr = process.communicate(timeout=_TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)  # a site's script may hang in a child
            raise Unreachable(f"{command[0]} does not answer") from None
    if process.returncode < 0:
        raise Unreachable(f"{command[0]} was killed")
    return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)


def one_line(text: str) -> str:
    return "; ".join(line.strip() for line in text.splitlines() if line.strip())


def delete_after_grace(
    jobs: Sequence[tuple[Execution, JobStatus]], delete: Callable[[Sequence[JobStatus]], None]
) -> None:
    """Runners first get the time to stop their commands: `delete` kills, or signals workers too."""
    # A job is never deleted by its id alone, which may be somebody else's by now.
    confirmed = [job for job in jobs if job[1].state != "unknown"]
    at_work = [job for job in confirmed if job[0].lease().holder().is_beating()]
    delete([status for execution, status in confirmed if (execution, status) not in at_work])
    began = time.monotonic()
    for execution, _ in at_work:
        grace = task["grace"] if (task := execution.task_if_kept()) else LONGEST_DEFAULT_GRACE
        # The request to stop is a file, which may show late on the node.
        deadline = began + file_delay(execution) + grace + _RECORD_SECONDS
        while execution.lease().holder().is_beating() and time.monotonic() < deadline:
            time.sleep(0.1)
    delete([status for execution, status in at_work if not has_verdict(execution.record())])
    if unconfirmed := [status for _, status in jobs if status.state == "unknown"]:
        raise Unreachable(f"{unconfirmed[0].detail}; queued jobs will not start their commands")


def refusal(message: str, task: TaskFile, suspects: Mapping[str, Sequence[str]]) -> Refused:
    """The scheduler's words, and where the settings are that the first fitting pattern names."""
    for pattern, keys in suspects.items():
        if re.search(pattern, message, re.IGNORECASE):
            places = dict.fromkeys(task["origins"][key] for key in keys if key in task["origins"])
            if not (places or pattern):  # an empty pattern is a guess
                break
            remedy = f"see {' and '.join(places)}" if places else f"set {keys[0]} for this site"
            return Refused(f"{message} ({remedy})")
    return Refused(message)
