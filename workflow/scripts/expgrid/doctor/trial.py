"""One tiny job: its folder, and what has been seen of it so far."""

from __future__ import annotations

import math
import re
import sys
import time
from dataclasses import replace

from expgrid.backends.answers import JobStatus
from expgrid.control.preparation import Preparer, new_record
from expgrid.doctor import node_report
from expgrid.doctor.kinds import Kind
from expgrid.doctor.node_report import NodeReport
from expgrid.store import files, verdict
from expgrid.store.execution import RUNNER_LOG, Execution
from expgrid.store.record_schema import Attempt, Record, has_verdict

_SHORTEST_SECONDS = 60
_GRACE_SECONDS = 2
_NO_PYTHON = r"not found|No such file|Permission denied|No module|shared librar|format error"


class Trial:
    def __init__(
        self, kind: Kind, preparer: Preparer, execution: Execution, seconds: float | None = None
    ) -> None:
        """It asks for what its kind does, but for `seconds` if those are given."""
        self.kind, self.execution = kind, execution
        unit = replace(kind.units[0], execution=execution, needs=[], trainers=())
        self.task = task = preparer.task_file(unit, kind.backend)
        self.python = preparer.python(kind.stage, kind.backend)
        one_per_stage = {each.task.stage: each.task for each in kind.units}.values()
        self.needs_python = any(
            self.python in preparer.script(each, kind.backend) for each in one_per_stage
        )
        self.setup = task["setup"]
        self.continues = task["slices"] > 1 or task["retries"] > 0
        self.tries_requeue = bool(task["settings"].get(kind.backend.requeue_setting))
        if task["time"]:
            task["time"] = seconds or max(task["time"], _SHORTEST_SECONDS)
        self.record = self._write(new_record(unit))

        self.status = JobStatus("queued")
        self.reports: dict[int, NodeReport] = {}
        self.was_requeued = False
        # By time.monotonic, when each was first seen.
        self.submitted_at = self.started_at = self.answered_at = math.inf
        self.left_queue_at = self.shown_at = math.inf

    @property
    def is_submitted(self) -> bool:
        return self.submitted_at < math.inf

    @property
    def has_started(self) -> bool:
        return self.started_at < math.inf

    @property
    def has_left_queue(self) -> bool:
        return self.left_queue_at < math.inf

    @property
    def has_shown(self) -> bool:
        """Whether the end of its first attempt, or its refusal, can be read here."""
        return self.shown_at < math.inf

    @property
    def attempt(self) -> Attempt | None:
        return self.record["history"][0] if self.record["history"] else None

    @property
    def file_delay(self) -> float:
        return 0 if self.kind.backend.is_this_machine else self.kind.project.site.site.file_delay

    def host_of(self, report: NodeReport) -> str:
        """By the scheduler's name for it, which the settings take."""
        attempt, host = self.attempt, report["host"]
        return attempt.get("node", host) if attempt and attempt["host"] == host else host

    def look(self) -> None:
        """At its files, which is cheap."""
        execution, nodes = self.execution, self.task.get("nodes", 1)
        if len(self.reports) < nodes:
            node_report.tell_time(execution)
        self.record = execution.record() or self.record
        for rank in range(nodes):
            if report := node_report.read_report(execution, rank, self.reports.get(rank)):
                self.reports[rank] = report
        attempt, now = self.attempt, time.monotonic()
        if attempt:
            self.started_at = min(self.started_at, now)
            self.answered_at = min(self.answered_at, now)
        if has_verdict(self.record) or (attempt and attempt["ended"]):
            self.shown_at = min(self.shown_at, now)
        self.was_requeued |= len(self.record["history"]) > 1

    def hear(self, status: JobStatus) -> None:
        """The scheduler was asked after the last `look`."""
        self.status, now = status, time.monotonic()
        if status.state == "running":
            self.started_at = min(self.started_at, now)
        elif status.state == "ended":
            self.left_queue_at = min(self.left_queue_at, now)
        elif status.state == "queued" and self.record["handed_back"]:
            self.was_requeued = True

    def is_over(self, start_by: float, wait: float) -> bool:
        """Whether all is known, or it has had its time: to start, to run, and to show its files."""
        now = time.monotonic()
        if self.has_shown:
            is_known = self._are_reports_whole() and self._is_requeue_known()
            return is_known or now > self.shown_at + max(wait, self.file_delay)
        if self.has_left_queue:
            # Beyond file_delay, to find out what that should be.
            patience = self.file_delay + (0 if self.status.has_failed else wait)
            is_explained = self.status.outcome is not None or self.python_fault() is not None
            return is_explained or now > self.left_queue_at + patience
        return now > (self.started_at + wait + self.file_delay if self.has_started else start_by)

    def python_fault(self) -> str | None:
        """What the node's shell said, if it could not start the runner."""
        lines = files.tail(self.execution.file(RUNNER_LOG), 10)
        about_ours = (line for line in lines if sys.executable in line)
        return next((line for line in about_ours if re.search(_NO_PYTHON, line)), None)

    def _are_reports_whole(self) -> bool:
        if not (attempt := self.attempt) or self.kind.backend.is_this_machine:
            return True
        if attempt["exit_code"] != 0:
            return bool(self.reports)
        return sum("end" in report for report in self.reports.values()) == self.task.get("nodes", 1)

    def _is_requeue_known(self) -> bool:
        has_asked = self.attempt is not None and self.attempt["outcome"] == "missing-output"
        return not has_asked or self.was_requeued or self.status.has_failed

    def _write(self, record: Record) -> Record:
        execution, task, project = self.execution, self.task, self.kind.project
        task["label"], task["team"], task["on_timeout"] = f"doctor/{execution.id}", None, "fail"
        task["inputs"], task["grace"] = {}, _GRACE_SECONDS
        # A slice that leaves out an output is followed by another.
        task["outputs"] = [node_report.AGAIN] if self.tries_requeue else []
        task["slices"] = max(task["slices"], 2) if self.tries_requeue else task["slices"]
        task["setup"] = node_report.around_setup(execution, self.setup, has_gpus=task["gpus"] > 0)
        grid = project.grid.source.path
        witness = str(grid if grid.parent.is_relative_to(project.root) else project.root)
        script = node_report.command(execution, witness, self.python, has_gpus=task["gpus"] > 0)
        record["stage"], record["name"], record["inputs"] = "doctor", execution.id, {}
        verdict.renew(record, task)
        record["retries_used"] = task["retries"]  # they only shape the request
        node_report.make_folders(execution)
        files.write_json(execution.file("task.json"), task, mode=0o600)  # env may hold secrets
        files.write_text(execution.file("command.sh"), script)
        execution.replace_record(record)
        return record
