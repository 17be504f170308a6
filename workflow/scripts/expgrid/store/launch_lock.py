"""One controller per results folder, also across login nodes."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from expgrid.errors import UserError
from expgrid.store import files, processes
from expgrid.store.folder import Store
from expgrid.store.lease import Holder, Lease
from expgrid.store.patience import FILE_DELAY_SECONDS

_BEAT_SECONDS = 0.5
_BALLAST_BYTES = 64 * 1024
# Unlike a task, a controller may be presumed dead from silence: task leases guard the work,
# and one that wakes up to find its lease taken exits.
_PRESUMED_DEAD_AFTER_SECONDS = 15


@contextmanager
def launch_lock(store: Store) -> Iterator[int]:
    """Hold the folder, or raise UserError if another process does. Gives the lease's number."""
    os.makedirs(store.private, exist_ok=True)
    lease = Lease(store.private)
    while True:
        holder = lease.holder()
        if holder.process and _is_at_work(lease, holder):
            raise UserError(
                f"{os.path.relpath(store.results)} is in use by another launch (process "
                f"{holder.process['pid']} on {holder.process['host']}); follow it with "
                "`expgrid status`, have it take up your edits with `expgrid reload`, "
                "or stop it and try again"
            )
        if _take(lease, holder, f"{store.private}/ballast"):
            break
    finished = threading.Event()
    stop_file = _stop_file(store, holder.number + 1)
    heart = threading.Thread(target=_keep_beating, args=(lease, stop_file, finished), daemon=True)
    heart.start()
    try:
        yield holder.number + 1
    finally:
        finished.set()
        heart.join()
        lease.release()
        files.discard(stop_file)


def ask_controller_to_stop(store: Store, patience: float = 20) -> bool:
    """Interrupt a live launch as Ctrl-C would, and wait a while for it. False if there is none."""
    lease = Lease(store.private)
    if (holder := lease.holder()).presence() != "alive":
        return False
    files.touch(stop_file := _stop_file(store, holder.number))
    if patience and holder.is_in_doubt():  # it is on another host, where the file may show late
        patience += FILE_DELAY_SECONDS
    deadline = time.monotonic() + patience
    while os.path.exists(stop_file) and time.monotonic() < deadline:
        if not lease.holder().is_beating():
            break
        time.sleep(0.1)
    return True


def _take(lease: Lease, holder: Holder, ballast: str) -> bool:
    """The ballast is room kept back, so that `expgrid gc` can still work on a full disk."""
    try:
        is_taken = lease.take_from(holder)
    except OSError as error:
        if error.errno not in files.NO_ROOM:
            raise
        files.remove(ballast)
        return lease.take_from(holder)
    if is_taken and not os.path.exists(ballast):
        with suppress(OSError):
            files.write_text(ballast, os.urandom(_BALLAST_BYTES // 2).hex())
    return is_taken


def _stop_file(store: Store, number: int) -> str:
    return f"{store.private}/stop.{number}"


def _is_at_work(lease: Lease, holder: Holder) -> bool:
    assert holder.process
    if processes.is_visible(holder.process):
        return processes.is_alive(holder.process)
    has_said = False
    while (now := lease.holder()).process and not now.has_stirred:
        if now.silence > _PRESUMED_DEAD_AFTER_SECONDS:
            return False
        if now.silence > 4 * _BEAT_SECONDS and not has_said:
            has_said = True
            print(f"Checking that the launch on {now.process['host']} has ended.", file=sys.stderr)
        time.sleep(0.1)
    return now.process is not None and now.silence <= _PRESUMED_DEAD_AFTER_SECONDS


def _keep_beating(lease: Lease, stop_file: str, finished: threading.Event) -> None:
    has_interrupted = False
    while not finished.wait(_BEAT_SECONDS):
        if lease.beat() == "lost":
            print("This launch lost its results folder, and stops.", file=sys.stderr, flush=True)
            os._exit(1)
        if not has_interrupted and os.path.exists(stop_file):
            has_interrupted = True
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
