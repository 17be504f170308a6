"""The campaign's command: work.py TASK DIR STEPS [WORD_OR_FOLDER...]

It folds its words, and the results in the folders that it is given, into a checkpointed hash. It
is also the witness: the kernel's locks tell it of a twin, or of a neighbour on its GPU, whatever
expgrid believes. Every test cluster shares this kernel, and `trace` is on a disk that never fills.
"""

import fcntl
import hashlib
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

TRACE = Path("trace")
ATTEMPT = os.urandom(6).hex()


def tell(event, **facts):
    with (TRACE / "journal").open("a") as journal:
        journal.write(json.dumps({"event": event, "attempt": ATTEMPT, **facts}) + "\n")


def occupy(what, complaint):
    descriptor = os.open(TRACE / f"lock.{what.replace('/', '.')}", os.O_RDONLY | os.O_CREAT)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        tell(complaint, what=what)


def whereabouts():
    """By the word of the scheduler or of Docker, where there is one."""
    host = os.environ.get("SLURMD_NODENAME") or os.environ.get("EXPGRID_HOST", "here")
    if nodes := os.environ.get("OAR_NODEFILE"):
        host = Path(nodes).read_text().split()[0]
    devices = os.environ.get("NVIDIA_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES", "")
    return host, [device for device in devices.split(",") if device]


def job():
    return next(filter(None, map(os.environ.get, ("SLURM_JOB_ID", "OAR_JOB_ID", "JOB_ID"))), None)


def pack():
    """Its folder, its job, its leader and its supervisor, and when that began. None outside one."""
    pid, leader, name = os.getppid(), None, None
    while pid > 1:
        words = Path(f"/proc/{pid}/cmdline").read_text(errors="replace").split("\0")
        status = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        if "expgrid.runner.pack" in words:  # the task's own supervisor is a fork of the leader
            leader, name = pid, Path(words[-2]).name
        elif leader and "expgrid.runner" in words:
            return name, job(), leader, pid, int(status[19]) / os.sysconf("SC_CLK_TCK")
        pid = int(status[1])
    return None


def stop(*_):
    """Stopping with status 0 at a warning is what a careless launcher takes for success."""
    tell("warned", at=time.clock_gettime(time.CLOCK_BOOTTIME))
    sys.exit(0)


def pace(task, is_last):
    """Until the campaign releases it, a trainer is slow and never takes its last step."""
    slow_until = time.monotonic() + 1
    while task.startswith("train/") and (is_last or time.monotonic() < slow_until):
        if (TRACE / "go").exists() or (TRACE / f"go.{task.partition('/')[2]}").exists():
            return
        if not TRACE.exists():
            sys.exit(9)
        time.sleep(0.1)


def is_broken(host):
    with suppress(FileNotFoundError):
        return time.monotonic() < float((TRACE / f"broken.{host}").read_text())
    return False


def content(word):
    """Like a careless loader, it takes whichever of a folder's files are there."""
    if not os.path.isdir(word):
        return word
    return [path.read_text() for path in sorted(Path(word).glob("*.json"))]


def main(task, folder, steps, *words):
    host, gpus = whereabouts()
    checkpoint, scratch = Path(folder, "checkpoint"), Path(folder, f"checkpoint.{ATTEMPT}")
    read = list(map(content, words))
    if is_broken(host):
        tell("refused", host=host)
        sys.exit("CUDA error: unknown error")
    if is_broken("all"):
        sys.exit("its input was purged as it started")
    step, state = json.loads(checkpoint.read_text()) if checkpoint.exists() else (0, repr(read))
    signal.signal(signal.SIGTERM, stop)
    Path("/proc/self/comm").write_text(ATTEMPT)  # so that the campaign finds it, in a container too
    tell("start", task=task, host=host, gpus=gpus, step=step, job=job(), pack=pack())
    occupy(task, "twin")
    for gpu in gpus:
        occupy(f"{host}:{gpu}", "neighbour")

    def report():
        Path(folder, "metrics.json").write_text(json.dumps({"score": int(state[:6], 16)}))

    while step < int(steps):
        pace(task, is_last=step + 1 == int(steps))
        step, state = step + 1, hashlib.sha256(state.encode()).hexdigest()
        scratch.write_text(json.dumps([step, state]))
        scratch.replace(checkpoint)
        tell("saved", step=step)
        report()  # so an attempt that is cut short leaves its outputs, with a wrong number
    report()
    if task.startswith("prepare/"):
        Path(folder, "rest.json").write_text(json.dumps(state))


if __name__ == "__main__":
    main(*sys.argv[1:])
