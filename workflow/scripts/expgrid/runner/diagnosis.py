"""Why a command failed: out of GPU memory, out of host memory, or a fault of its own."""

from __future__ import annotations

import re
import signal

from expgrid.runner.host_labels import unlabelled
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Attempt, Reason

_GPU_MEMORY = (
    r"(?:CUDA|HIP)(?: error:)? out of memory|torch\.(?:cuda\.)?OutOfMemoryError"
    r"|CUDA_ERROR_OUT_OF_MEMORY|cudaErrorMemoryAllocation|CU(?:BLAS|DNN)_STATUS_ALLOC_FAILED"
    r"|RESOURCE_EXHAUSTED: Out of memory|OOM when allocating tensor"
)
_HOST_MEMORY = r"^[\w.]*MemoryError\b|std::bad_alloc|[Cc]an(?:not|'t) allocate memory"
KERNEL_KILLED = "the kernel has killed a process on this host for lack of memory"
_CLOSED_PIPE = (
    "a reader such as head closed its pipe early, and any failure in a pipe counts; "
    "if that is meant, write (first || true) | head"
)
# Only the end counts: a search for the largest batch logs errors that it survives.
_LAST_LINES = 12


def oom_kills() -> int:
    """How many processes the kernel has killed for memory since it started."""
    with open("/proc/vmstat") as file:
        found = re.search(r"^oom_kill (\d+)", file.read(), re.MULTILINE)
    return int(found[1]) if found else 0


def diagnose(
    execution: Execution, attempt: Attempt, code: int, *, kernel_killed: bool = False
) -> tuple[Reason, str]:
    lines = files.tail(
        execution.file("stderr.log"), _LAST_LINES, attempt["log_offsets"]["stderr.log"]
    )
    text = unlabelled("\n".join(lines), attempt.get("hosts", ()))
    kernel_killed |= KERNEL_KILLED in text
    if re.search(_GPU_MEMORY, text):
        return "gpu-oom", "ran out of GPU memory"
    was_killed = code == 128 + signal.SIGKILL or "killed" in text.replace(KERNEL_KILLED, "").lower()
    if (kernel_killed and was_killed) or re.search(_HOST_MEMORY, text, re.MULTILINE):
        return "oom", "ran out of host memory"
    if code == 128 + signal.SIGPIPE:
        return "exit", f"exit status {code} (SIGPIPE): {_CLOSED_PIPE}"
    if code - 128 in list(signal.Signals):
        return "exit", f"exit status {code} ({signal.Signals(code - 128).name})"
    return "exit", f"exit status {code}"
