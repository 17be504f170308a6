"""Carry the launch's environment to the job, for schedulers that export none.

It travels in a file that only its owner can read: anyone can read a job's command in the queue.
It is a script, so that it applies before the runner's Python starts, which may need it.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from expgrid.store import files
from expgrid.store.execution import ENVIRONMENT_FILE, RUNNER_LOG, Execution

# These describe the login session or the submitting host, or bash does not let them be set.
_LEFT_BEHIND = (
    r"OAR.*|EXPGRID_(BRIDGE|SPOOL)|(CUDA|ROCR|HIP|NVIDIA)_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL"
    r"|HOST(NAME)?|(OLD)?PWD|SHLVL|_|DISPLAY|XAUTHORITY|SSH_.*|XDG_(RUNTIME_DIR|SESSION_.*)"
    r"|DBUS_.*|KRB5CCNAME|TMUX.*|STY|SHELLOPTS|BASHOPTS|BASH_VERSINFO|E?UID|PPID"
)


def travelling(env: Mapping[str, str]) -> dict[str, str]:
    """Those of these variables that mean something in a job."""
    return {name: env[name] for name in sorted(env) if not re.fullmatch(_LEFT_BEHIND, name)}


def write_environment(execution: Execution, env: Mapping[str, str], globs: Sequence[str]) -> None:
    lines = [
        f"exec >>{shlex.quote(execution.file(RUNNER_LOG))} 2>&1",
        # OAR's makes every bash read ~/.bashrc, which would undo what follows.
        "unset BASH_ENV",
        *(
            _export(name, value)
            for name, value in travelling(env).items()
            if any(fnmatchcase(name, glob) for glob in globs)
        ),
        'exec "$@"\n',
    ]
    files.write_text(execution.file(ENVIRONMENT_FILE), "\n".join(filter(None, lines)), mode=0o600)


def _export(name: str, value: str) -> str | None:
    if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        return f"export {name}={shlex.quote(value)}"
    # `module` is usually an exported function.
    if (function := re.fullmatch(r"BASH_FUNC_([\w.-]+)(%%|\(\))", name)) and value[:2] == "()":
        definition = shlex.quote(f"{function[1]} {value}")
        return f"eval {definition} 2>/dev/null && export -f -- {function[1]}"
    return None
