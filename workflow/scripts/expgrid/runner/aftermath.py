"""What went wrong around the end of an attempt, though it does not decide the verdict."""

from __future__ import annotations

import hashlib
import os
import re
import signal
from contextlib import suppress

from expgrid.runner.shell import ENDED_AFTER_WARNING, KILLING
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.record_schema import Attempt, Outcome, TaskFile

_LAST_LINES = 500
_LATE = "was killed, not having ended within its grace"
_STATUS = re.compile(rf"\[expgrid\] {ENDED_AFTER_WARNING} (\d+)$", re.MULTILINE)
_RANK_STATUS = re.compile(r"  exitcode +: (-?\d+)")  # in torchrun's report, before it exits with 1
_TRACEBACK = re.compile(r"(Exception ignored.*\n.*?)?Traceback \(most recent call last\)")
# These change in a slice that starts from step 0 as well.
_LOGS = re.compile(
    r"tfevents|(^|/)(hparams\.yaml|metrics\.csv|\.hydra|wandb|mlruns)(/|$)|\.(log|out|err)$"
    r"|/log[^/]*\.txt$"
)
_WEIGHTS = (".ckpt", ".pt", ".pth", ".safetensors")
_SETTINGS = (".json", ".yaml", ".yml", ".txt")
_LARGEST_SETTINGS = 64 * 1024


def note_start(execution: Execution, task: TaskFile, attempt: Attempt) -> None:
    if task["slices"] > 1 and not (task["team"] and task["team"]["trainers"]):
        attempt["dir_digest"] = _digest(execution.out)


def note_end(execution: Execution, task: TaskFile, attempt: Attempt, outcome: Outcome) -> list[str]:
    """Marks the attempt. Returns what to say if it turns out to be the task's result."""
    offset = attempt["log_offsets"]["stderr.log"]
    log = "\n".join(files.tail(execution.file("stderr.log"), _LAST_LINES, offset))
    was_killed = f"[expgrid] {KILLING}" in log
    remarks = []
    if outcome == "timeout":
        has_ended_well = set(_STATUS.findall(log)) == {"0"}
        late = was_killed and not has_ended_well
        if trouble := _crash(log, task["signal"]) or (_LATE if late else None):
            attempt["trouble"] = trouble
            remarks.append(trouble)
    if was_killed and not remarks and outcome in ("timeout", "done"):
        remarks.append("left processes running, which were killed")
    before = attempt.pop("dir_digest", None)
    if before and outcome in ("timeout", "done") and before == _digest(execution.out):
        attempt["saved_nothing"] = True
    return remarks


def _crash(log: str, warning: str) -> str | None:
    """Dying of the warning is none. But a wrapper that does so hides what became of its child."""
    signals = {signal.SIGTERM, signal.Signals[f"SIG{warning}"]}
    of_the_warning = {128 + number for number in signals}
    if (ranks := _RANK_STATUS.findall(log)) and signals.issuperset(-int(code) for code in ranks):
        of_the_warning.add(1)
    for found in _STATUS.finditer(log):
        if (status := int(found[1])) not in (0, *of_the_warning):
            return f"crashed after the warning (exit status {status})"
        later = log[found.end() :] if status else ""
        if "KeyboardInterrupt" not in later and "" in _TRACEBACK.findall(later):
            return "crashed after the warning (a traceback in its log)"
    return None


def _digest(folder: str) -> str:
    """Of what a next slice could continue from."""
    digest = hashlib.sha256()
    paths = (f"{top}/{name}" for top, _, names in os.walk(folder) for name in names)
    for path in sorted(paths):
        if _LOGS.search(path[len(folder) :]) and not path.endswith(_WEIGHTS):
            continue
        with suppress(OSError):
            info = os.stat(path)
            # Trainers write their settings again at each start.
            is_settings = path.endswith(_SETTINGS) and 0 < info.st_size <= _LARGEST_SETTINGS
            state = files.read_bytes(path) if is_settings else (info.st_size, info.st_mtime_ns)
            digest.update(os.fsencode(f"{path}\0{state!r}\0"))
    return digest.hexdigest()[:16]
