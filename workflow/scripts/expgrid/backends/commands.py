"""Call a scheduler's own commands, and word its refusals."""

from __future__ import annotations

import re
import subprocess
from collections.abc import Mapping, Sequence

from expgrid.backends.base import JobStatus, Refused, Unreachable
from expgrid.store.execution import Execution
from expgrid.store.formats import TaskFile

_TIMEOUT_SECONDS = 120


def call(
    command: Sequence[str], env: Mapping[str, str] | None = None, cwd: str | None = None
) -> subprocess.CompletedProcess[str]:
    """Raises Unreachable if the command gave no answer at all."""
    try:
        answer = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            env=env,
            cwd=cwd,
            timeout=_TIMEOUT_SECONDS,
            start_new_session=True,  # Ctrl-C must not cut a submission short
        )
    except OSError as error:
        raise Unreachable(f"{command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise Unreachable(f"{command[0]} does not answer") from None
    if answer.returncode < 0:
        raise Unreachable(f"{command[0]} was killed")
    return answer


def one_line(text: str) -> str:
    return "; ".join(line.strip() for line in text.splitlines() if line.strip())


def require_confirmed(jobs: Sequence[tuple[Execution, JobStatus]]) -> None:
    """A job is never deleted by its id alone, which may be somebody else's by now."""
    if unconfirmed := [status for _, status in jobs if status.state == "unknown"]:
        raise Unreachable(f"{unconfirmed[0].detail}; queued jobs will not start their commands")


def refusal(message: str, task: TaskFile, suspects: Mapping[str, Sequence[str]]) -> Refused:
    """The scheduler's words, and where the settings are that the first fitting pattern names."""
    for pattern, keys in suspects.items():
        if re.search(pattern, message, re.IGNORECASE):
            places = [task["origins"][key] for key in keys if key in task["origins"]]
            if not (places or pattern):  # an empty pattern is a guess
                break
            remedy = f"see {' and '.join(places)}" if places else f"set {keys[0]} for this site"
            return Refused(f"{message} ({remedy})")
    return Refused(message)
