"""Sees one execution through its attempts: starts each one, and records its verdict."""

from __future__ import annotations

import math
import os
import time
from contextlib import suppress
from copy import deepcopy

from expgrid.errors import abridge
from expgrid.gpus.forecast import Shortage
from expgrid.runner import diagnosis, needs, world
from expgrid.runner.attempt_watch import AttemptWatch
from expgrid.runner.code.loading import hook_variables
from expgrid.runner.command import Command, NotStarted
from expgrid.runner.lease_keeper import LeaseKeeper
from expgrid.runner.node import Node, node_for
from expgrid.runner.orphan_killer import OrphanKiller
from expgrid.runner.provenance import Provenance
from expgrid.runner.remote_attempt import RemoteAttempt
from expgrid.runner.spawning import attempt_variables, spawn
from expgrid.runner.wait_notice import WaitNotice
from expgrid.store import files
from expgrid.store.execution import LOGS, Execution
from expgrid.store.lateness import file_delay, record_seen_by, submission_seen_by
from expgrid.store.lease import BEAT_SECONDS, Holder
from expgrid.store.patience import once_it_shows
from expgrid.store.record_schema import Attempt, Outcome, Record, has_verdict

_STOPPED = {"cancelled": "cancelled by the user", "preempted": "interrupted by a signal"}


class Supervisor:
    def __init__(
        self, execution: Execution, token: str | None = None, node: Node | None = None
    ) -> None:
        """`token` names the submission, where a scheduler started us."""
        self._execution, self._token = execution, token
        self._task = execution.task()
        self._node = node or node_for(execution, self._task)
        self._provenance = Provenance(execution, self._task)
        self._keeper = LeaseKeeper(execution.lease(), self._task["label"], token)
        self._watch = AttemptWatch(self._node, self._keeper)
        self._command: Command | None = None
        self._orphan_killer: OrphanKiller | None = None
        self._wait_notice = WaitNotice()
        self._record: Record

    def run(self) -> int:
        """Returns the exit status for whoever started us."""
        if (predecessor := self._take_lease()) is None:
            self._keeper.say("not started: it is in other hands, or what it needs is not done")
            return 1
        try:
            self._record = record_seen_by(self._execution, self._token)
            if self._record["state"] == "running":
                self._recover(predecessor)
            elif self._record["state"] == "done":
                self._execution.stamp()
            while self._record["state"] == "queued":
                self._attempt()
                if self._keeper.is_stopping or not self._node.continues_in_place(self._record):
                    break
            return self._leave()
        except BaseException:
            if self._command:
                self._command.strike()
            raise
        finally:
            self._keeper.end()

    def _take_lease(self) -> Holder | None:
        submission = submission_seen_by(self._execution, self._token)
        if submission and submission["is_chained"] and not self._has_its_needs():
            return None
        if holder := self._keeper.begin(submission):
            # If it lives, it will find out at its next beat, and kill its command.
            self._keeper.wait_while(lambda: holder.presence() == "alive", 3 * BEAT_SECONDS)
        return holder

    def _has_its_needs(self) -> bool:
        """A job can end well in the scheduler's eyes while its task is not done."""
        trainers = self._task["team"]["trainers"] if self._task["team"] else []  # they still run
        needs = [self._execution.sibling(key) for key in self._task["read"] if key not in trainers]
        once_it_shows(
            lambda: all(has_verdict(need.record()) for need in needs), file_delay(self._execution)
        )
        return all(need.state() == "done" for need in needs)

    def _leave(self) -> int:
        record = self._record
        if record["state"] != "queued":
            return int(record["state"] == "failed")
        if not self._keeper.is_stopping:
            record["handed_back"] = self._token or "executor"
            self._save()
        self._keeper.end()
        return self._node.request_next_attempt(record, was_preempted=self._keeper.is_stopping)

    def _attempt(self) -> None:
        try:
            if not (is_stopped := self._watch.stop_request() is not None):
                self._keeper.outlast(lambda: self._provenance.set_up(self._record))
            gpus = None if is_stopped else self._node.reserve(self._wait_because)
            self._record.pop("shortage", None)
            if gpus is None:
                self._conclude(self._watch.stop_request() or "preempted")
            elif changed := self._keeper.outlast(self._provenance.changed_inputs):
                self._conclude("changed", f"{abridge(changed)} changed while it was queued")
            elif gone := self._keeper.outlast(self._lost_needs):
                self._conclude("changed", gone)
            else:
                port = world.claim_port()
                with port.claim:
                    self._see_through(self._start(gpus, port.number))
        except NotStarted as refusal:
            if refusal.is_final:
                if name := self._node.name():
                    self._record["refused_by"] = name
                self._conclude("submit", str(refusal))
        finally:
            self._node.release()

    def _lost_needs(self) -> str:
        return needs.what_is_gone(self._execution, self._task, self._keeper.sleep)

    def _wait_because(self, why: Shortage | str, seconds: float) -> bool:
        record, shortage = self._record, why if isinstance(why, Shortage) else None
        if (text := f"waiting for {shortage.text}" if shortage else str(why)) != record["detail"]:
            has_forecast = shortage is not None and shortage.has_forecast
            record["shortage"] = (
                ("forecast" if has_forecast else "open-ended") if shortage else None
            )
            record["detail"] = text
            with suppress(OSError):  # only `status` reads it
                self._execution.save(record)
            if self._wait_notice.is_due(has_forecast=has_forecast):
                self._keeper.say(text)
        self._keeper.sleep(seconds)
        return self._watch.stop_request() is None

    def _start(self, gpus: list[str], port: int) -> Command | RemoteAttempt:
        execution, task, record = self._execution, self._task, self._record
        self._keeper.await_folder()  # or the folder would be made under an absent mount
        os.makedirs(execution.out, exist_ok=True)
        files.remove(execution.file("exit"))
        scripts = self._provenance.scripts(record)
        number, host = record["attempts"] + 1, self._node.host()
        if number > 1:
            execution.note(f"attempt {number} starts on {host}")
        common = attempt_variables(execution, self._provenance.workdir, number, record["mem"])
        common |= hook_variables(scripts)
        gpu_model = self._node.gpu_model(gpus) if task["gpus"] else ""
        time_limit = self._time_limit()
        command, hosts = spawn(self._node, gpus, port, common, time_limit)
        if isinstance(command, Command):
            self._command = command
            if self._token is not None or self._node.is_the_rules_job:  # local work is adopted
                self._orphan_killer = OrphanKiller(command)
        attempt: Attempt = {
            "host": host,
            "gpus": gpus,
            "cpus": task["cpus"] or 1,
            "mem": record["mem"],
            "job": self._token,
            "job_id": self._node.job_id(),
            "started": time.time(),
            "ended": None,
            "outcome": None,
            "exit_code": None,
            "git": task["git"],
            "scripts": {},
            "log_offsets": {log: files.size(execution.file(log)) for log in LOGS},
            "process": command.leader,
        }
        if len(hosts) > 1:
            attempt["hosts"] = hosts
        if name := self._node.name():
            attempt["node"] = name
        if gpu_model:
            attempt["gpu_model"] = gpu_model
        if time_limit < math.inf:
            attempt["time_limit"] = time_limit
        if self._node.pack:
            attempt["pack"] = self._node.pack
        self._provenance.note_start(attempt, scripts)
        record["history"].append(attempt)
        record["attempts"] = number
        record["state"], record["detail"], record["handed_back"] = "running", "", None
        self._save()
        if command.leader:
            self._node.started(command.leader)
        try:
            command.proceed()
        except NotStarted:
            record["history"].pop()
            record["state"], record["attempts"] = "queued", number - 1
            self._save()
            raise
        return command

    def _recover(self, predecessor: Holder) -> None:
        """The last runner died during an attempt, whose command may have lived on or ended."""
        attempt = self._record["history"][-1]
        if remote := self._node.adopt(attempt):
            self._see_through(remote)
            return self._node.release()
        if attempt["process"] and (command := Command(attempt["process"])).has_survivors():
            if self._token is None:
                self._command = command
                return self._see_through(command)
            self._watch.end_family(command, 0)  # it runs outside the job that we were given
        if (code := self._execution.exit_code()) is not None:
            return self._conclude_exit(code, ended=self._execution.exit_time())
        is_restart = self._token is not None and attempt["job"] == self._token
        outcome = attempt["outcome"] or ("preempted" if is_restart else "lost")
        detail = "its runner and command were killed" if outcome == "lost" else ""
        return self._conclude(outcome, detail, ended=predecessor.beat)

    def _see_through(self, command: Command | RemoteAttempt) -> None:
        if isinstance(command, Command):
            ending = self._watch.here(command, self._record, self._time_limit())
            if self._orphan_killer:
                self._orphan_killer.dismiss()
            self._command = self._orphan_killer = None
        else:
            ending = self._watch.remote(command, self._record, self._wait_because)
        attempt = self._record["history"][-1]
        ended = None if ending.seconds is None else attempt["started"] + ending.seconds
        if ending.code is not None:
            self._conclude_exit(ending.code, ended=ended, kernel_killed=ending.kernel_killed)
        else:
            outcome = ending.outcome or attempt["outcome"] or "cancelled"
            self._conclude(outcome, ending.detail, ended)

    def _time_limit(self) -> float:
        limit = self._task["time"] or math.inf
        is_divided = self._node.interrupts_slices and self._task["slices"] > 1
        if is_divided or self._task["on_timeout"] == "done":  # it gets only what was left
            shortest = min(limit, 2 * self._task["grace"])
            limit = max(limit - self._record["slice_seconds"], shortest)
        return min(limit, self._node.seconds_left())

    def _conclude_exit(
        self, code: int, *, ended: float | None = None, kernel_killed: bool = False
    ) -> None:
        attempt = self._record["history"][-1]
        attempt["exit_code"] = code
        if code == 0:
            return self._conclude("done", ended=ended)
        found = self._keeper.outlast(
            lambda: diagnosis.diagnose(self._execution, attempt, code, kernel_killed=kernel_killed)
        )
        return self._conclude(*found, ended=ended)

    def _conclude(self, outcome: Outcome, detail: str = "", ended: float | None = None) -> None:
        detail, ended = detail or _STOPPED.get(outcome, ""), ended or time.time()
        is_disk_full = self._execution.ended_on_a_full_disk()

        def write_down() -> Record:
            nonlocal is_disk_full
            record = deepcopy(self._record)  # a try that fails must leave no mark
            try:
                self._provenance.conclude(record, outcome, detail, ended, is_disk_full=is_disk_full)
            except OSError as error:
                if error.errno in files.NO_ROOM and not is_disk_full:
                    is_disk_full = True
                    self._leave_exit_code()
                raise
            return record

        self._record = self._keeper.outlast(write_down)
        files.discard(self._execution.file("exit"))
        if self._record["state"] == "queued" and self._record["detail"]:
            self._keeper.say(self._record["detail"])

    def _leave_exit_code(self) -> None:
        """For whoever finds room first."""
        attempt = self._record["history"][-1] if self._record["state"] == "running" else None
        if attempt and attempt["exit_code"] is not None:
            self._execution.leave_exit_code(attempt["exit_code"])

    def _save(self) -> None:
        self._keeper.outlast(lambda: self._execution.save(self._record))
