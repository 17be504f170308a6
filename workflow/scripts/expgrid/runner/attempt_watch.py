"""Follow a started attempt to its end: warn it in time, and see the last of its processes go."""

from __future__ import annotations

import time
from contextlib import suppress

from expgrid.errors import UserError
from expgrid.runner import diagnosis
from expgrid.runner.command import LEFTOVER_SECONDS, Command
from expgrid.runner.lease_keeper import LeaseKeeper
from expgrid.runner.meter import Meter
from expgrid.runner.node import Node
from expgrid.runner.remote_attempt import Ending, RemoteAttempt, Wait
from expgrid.runner.shell import KILLING
from expgrid.runner.spread import usage as spread_usage
from expgrid.store import files
from expgrid.store.record_schema import Outcome, Record


class AttemptWatch:
    def __init__(self, node: Node, keeper: LeaseKeeper) -> None:
        self._node, self._keeper = node, keeper
        self._execution, self._task = node.execution, node.task

    def stop_request(self) -> Outcome | None:
        if self._execution.is_cancelled():
            return "cancelled"
        if self._keeper.is_stopping:
            return "preempted"
        with suppress(OSError):
            return self._node.stop_request()
        return None

    def here(self, command: Command, record: Record, time_limit: float) -> Ending:
        attempt = record["history"][-1]
        self._note_wait(record)
        if hosts := attempt.get("hosts"):  # the command is only their relay
            ending = self._follow(command, record, time_limit)
            used = spread_usage.collect(self._execution, record["attempts"], len(hosts))
        else:
            # Where the scheduler has not named its cards, its processes will show them.
            meter = Meter(command, attempt["gpus"] or ["unnamed"] * self._task["gpus"])
            ending, used = self._follow(command, record, time_limit), meter.stop()
        if used:
            attempt["used"] = used
        return ending

    def _follow(self, command: Command, record: Record, time_limit: float) -> Ending:
        attempt, grace = record["history"][-1], self._task["grace"]
        kills_before = diagnosis.oom_kills()
        deadline = time.monotonic() + time_limit - (time.time() - attempt["started"])
        while attempt["outcome"] is None and command.is_running():
            until_warning = deadline - grace - time.monotonic()
            if reason := self.stop_request() or ("timeout" if until_warning <= 0 else None):
                self._note_warning(record, reason)
                command.warn(self._task)
                self._node.warn_elsewhere()
            else:
                self._keeper.sleep(until_warning)
        # Slurm signals children first, so the command may have answered before its leader knew.
        if is_doubtful := self._keeper.is_about_to_be_stopped():
            files.discard(self._execution.file("exit"))
        if attempt["outcome"] is None and self._exit_code() is None:
            # Signalled from outside. If that was the scheduler, our own signal is on its way.
            self._keeper.wait_while(lambda: self.stop_request() is None, 1)
            attempt["outcome"] = self.stop_request()
        if attempt["outcome"] is not None:
            self.end_family(command, min(deadline - time.monotonic(), grace))
        elif command.has_survivors():
            self.end_family(command, LEFTOVER_SECONDS)

        code = None if is_doubtful else self._exit_code()
        if code is None and attempt["outcome"] is not None:
            return Ending()
        # Its leader could not write it down, and exits with 0 only if it was never warned.
        if code is None and (code := command.status()) is None and not is_doubtful:
            code = self._keeper.outlast(self._execution.exit_code)  # it was adopted
        if code is None:
            return Ending(None, "lost", "it ended, but its exit status was not written down")
        return Ending(code, kernel_killed=code != 0 and diagnosis.oom_kills() > kills_before)

    def remote(self, command: RemoteAttempt, record: Record, wait: Wait) -> Ending:
        attempt = record["history"][-1]
        while not command.has_ended():
            if self._keeper.is_stopping:
                raise UserError(f"{self._task['label']}: goes on; the next launch adopts it")
            if attempt["outcome"] is None and (reason := self.stop_request()):
                self._note_warning(record, reason)
            if attempt["outcome"] is not None:
                command.stop(at_once=self._execution.is_cancelled(at_once=True))
            self._keeper.sleep()
        if (ending := command.collect(wait)).used:
            attempt["used"] = ending.used
        return ending

    def end_family(self, command: Command, patience: float) -> None:
        """Wait for every process, not only the shell, which may die while its child saves."""
        self._keeper.wait_while(
            lambda: (
                command.keep_warning(self._task) and not self._execution.is_cancelled(at_once=True)
            ),
            patience,
        )
        if command.has_survivors():
            self._execution.note(KILLING)
        command.kill(self._keeper.sleep)

    def _exit_code(self) -> int | None:
        with suppress(OSError):
            return self._execution.exit_code()
        return None

    def _note_wait(self, record: Record) -> None:
        *earlier, attempt = record["history"]
        has_own_job = attempt["job"] and "pack" not in attempt
        if not has_own_job or any(other["job"] == attempt["job"] for other in earlier):
            return
        with suppress(OSError, UserError):
            submission = self._execution.submission()
            if submission and not submission["is_chained"]:  # or it waited for other tasks
                attempt["waited"] = round(max(attempt["started"] - submission["time"], 0), 1)

    def _note_warning(self, record: Record, reason: Outcome) -> None:
        record["history"][-1]["outcome"] = reason
        with suppress(OSError):  # the command must be warned on a full disk too
            self._execution.save(record)
