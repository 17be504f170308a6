"""Write an execution's folder, so that a node can run it with no knowledge of the grid."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from functools import cached_property
from typing import Any

from expgrid.backends.api import Backend
from expgrid.backends.registry import backend_named
from expgrid.control import lost_outputs
from expgrid.control.packs import shaping
from expgrid.control.snapshot import install_hook, take_snapshot
from expgrid.grid.script import arguments_json, keeping_hook, render_script
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.plan.purged import RECORD_WAS_LOST
from expgrid.plan.unit import Unit
from expgrid.runner.code.loading import hook_lines
from expgrid.runner.shell import STRICT_SHELL
from expgrid.sites.origins import origins
from expgrid.store import files, verdict
from expgrid.store.code_archive import CodeArchive
from expgrid.store.execution import ARGUMENTS
from expgrid.store.links import Links
from expgrid.store.record_schema import (
    FORMAT,
    LONGEST_DEFAULT_GRACE,
    Record,
    TaskFile,
    TeamPart,
    blank_record,
)

_GRACE_WITH_NO_LIMIT = 10


class Preparer:
    def __init__(self, project: Project, plan: Plan) -> None:
        self._project, self._plan = project, plan
        self._snapshot: str | None = None

    def fix_code(self) -> str | None:
        """Take the snapshot, if the grid asks for one, and return a line about it."""
        _ = self._git_commit
        if self._snapshot or not self._project.grid.file.snapshot:
            return None
        self._snapshot, line = take_snapshot(str(self._project.root), self._project.store)
        return line

    def keep_code_of(self, earlier: Preparer) -> None:
        self._snapshot, self._git_commit = earlier._snapshot, earlier._git_commit

    def has_other_code(self, earlier: Preparer) -> bool:
        return self._snapshot not in (None, earlier._snapshot)

    def prepare(self, unit: Unit, backend: Backend) -> None:
        """Make the execution ready to start afresh or to continue. Live work is left as it is."""
        execution = unit.execution
        os.makedirs(execution.path, exist_ok=True)
        if unit.stored is None:
            self._write(unit, backend, None)
        elif unit.is_live:
            if not execution.has("task.json"):
                self._replace_lost_task_file(unit, backend)
        else:
            holder = (lease := execution.lease()).holder()
            # Nobody works on after a verdict, but one on another host may have died holding it.
            is_left = (
                unit.summary and unit.summary.state == "failed" and not holder.is_surely_beating()
            )
            if (is_left or holder.presence() == "gone") and lease.take_from(holder):
                try:
                    self._write(unit, backend, execution.record())
                finally:
                    lease.release()
        for task in unit.tasks:
            Links(self._project.store).point(task.stage.name, task.name, execution)

    def python(self, stage: str, backend: Backend) -> str:
        named = self._project.site.settings(stage).python
        return named or backend.python(self._project.stage_site(backend, stage))

    def replace_lost_records(self) -> None:
        """Write down what the plan has concluded of purged results, for runners and later plans."""
        for unit in self._plan.units:
            summary, execution = unit.summary, unit.execution
            if summary and summary.detail == RECORD_WAS_LOST and not execution.has("record.json"):
                record = new_record(unit)
                record["state"], record["detail"] = "done", RECORD_WAS_LOST
                record["version"], record["grid"] = summary.version, summary.grid
                record["created"] = summary.created
                with suppress(PermissionError):  # the folder is another user's
                    execution.save(record)

    def script(self, task: Task, backend: Backend) -> str:
        python = self.python(task.stage.name, backend)
        return render_script(task, lambda other: self._plan.unit(other).execution.out, python)

    def task_file(self, unit: Unit, backend: Backend) -> TaskFile:
        task, project = unit.task, self._project
        stage, site = task.stage.settings, project.site.settings(task.stage.name)
        resources = project.resources(task)
        file: TaskFile = {
            "format": FORMAT,
            "label": str(task),
            "read": list(unit.read()),
            "backend": backend.name,
            "settings": backend.settings(project.stage_site(backend, task.stage.name)),
            "origins": origins(project.site, project.grid, task, backend.name),
            "project": str(project.root),
            "setup": site.setup,
            "wrapper": site.wrapper,
            "env": site.env,
            "inputs": task.inputs,
            "excluded": list(task.excluded),
            "snapshot": self._snapshot,
            "outputs": task.paths(task.stage.outputs),
            "git": self._git_commit,
            "nodes": resources.nodes,
            "gpus": resources.gpus,
            "gpu_type": resources.gpu_type,
            "gpu_mem": resources.gpu_mem,
            "cpus": resources.cpus,
            "mem": resources.mem,
            "time": resources.time,
            "sbatch": resources.sbatch,
            "grace": _grace(stage.grace, resources.time),
            "signal": stage.signal,
            "signal_to": stage.signal_to,
            "slices": stage.slices,
            "retries": stage.retries,
            "on_timeout": stage.on_timeout,
            "file_delay": project.site.site.file_delay,
            "team": _team_part(unit),
        }
        pack = project.site.pack(task.stage.name) if backend.can_pack else None
        if pack and not shaping.obstacle(file, stage.command, pack):
            file["pack"] = pack
        return file

    def _write(self, unit: Unit, backend: Backend, record: Record | None) -> None:
        execution = unit.execution
        if record and record["state"] == "done" and not unit.trainers:
            return
        script, task = self.script(unit.task, backend), self._task_to_run(unit, backend)
        if record and self._snapshot:
            self._keep_its_snapshot(unit, record, task)
        if unit.stored:
            execution.save_submission(None)
            execution.clear_cancel()
            execution.unstamp()
        execution.save_task(task)
        _write_command(unit, task, script)
        record = record or new_record(unit)
        record["command"], record["name"] = script, unit.task.name
        if defaults := self._project.grid.defaults.values(unit.task):
            record["defaults"] = defaults
        if tuned := unit.task.tuned:
            record["tuned"] = tuned
        record["grid"], record["launcher"] = self._project.grid.source.name, self._plan.owners.us
        verdict.close_attempt(record, "lost", None)
        verdict.renew(record, task)
        # A worker that was done runs again beside a trainer that does.
        (execution.save if unit.stored and not unit.trainers else execution.replace_record)(record)

    def _task_to_run(self, unit: Unit, backend: Backend) -> TaskFile:
        task, hasher = self.task_file(unit, backend), self._project.grid.hasher
        task["hook"] = self._hook
        needed = {need.execution.key: lost_outputs.declared(need) for need in unit.needs}
        task["needed_outputs"] = {key: patterns for key, patterns in needed.items() if patterns}
        hasher.record(hasher.identify(pattern, unit.task.excluded) for pattern in unit.task.inputs)
        return task

    def _replace_lost_task_file(self, unit: Unit, backend: Backend) -> None:
        execution = unit.execution
        if submission := execution.submission():
            backend = backend_named(submission["backend"])
        task, record = self._task_to_run(unit, backend), execution.required_record()
        if is_running := record["state"] == "running":
            task["snapshot"] = record["history"][-1].get("snapshot")
        if not (is_running and execution.has("command.sh")):  # a shell may be reading it
            _write_command(unit, task, record["command"])
        execution.save_task(task)

    def _keep_its_snapshot(self, unit: Unit, record: Record, task: TaskFile) -> None:
        """One that was only interrupted goes on with its own code. One that failed takes ours."""
        before: dict[str, Any] = {}
        with suppress(PermissionError):  # another user's, from a release that kept it private
            before = files.read_json(unit.execution.file("task.json")) or {}
        is_interrupted = record["state"] == "queued" and record["attempts"] > 0
        is_kept = CodeArchive(self._project.store.results).snapshot(before.get("snapshot") or "-")
        if is_interrupted and is_kept and record["command_digest"] == command_digest(unit.task):
            task["snapshot"], task["git"] = before["snapshot"], before["git"]
            task["inputs"], task["excluded"] = before["inputs"], before["excluded"]

    @cached_property
    def _hook(self) -> str:
        return install_hook(self._project.store)

    @cached_property
    def _git_commit(self) -> str | None:
        command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
        try:
            found = subprocess.run(command, cwd=self._project.root, capture_output=True, text=True)
        except OSError:
            return None
        return found.stdout.strip() or None


def _write_command(unit: Unit, task: TaskFile, script: str) -> None:
    execution = unit.execution
    if content := arguments_json(unit.task):
        files.write_text(execution.file(ARGUMENTS), f"{content}\n")
    top = STRICT_SHELL + hook_lines(execution, task)
    files.write_text(execution.file("command.sh"), f"{top}{keeping_hook(script)}\n")


def _team_part(unit: Unit) -> TeamPart | None:
    if not unit.task.team:
        return None
    ready = unit.task.stage.settings.ready
    trainers = [trainer.execution.key for trainer in unit.trainers]
    return {"trainers": trainers, "ready": ready and ready.removeprefix("{dir}/")}


def _grace(declared: float | None, limit: float | None) -> float:
    if declared is not None and (limit is None or declared < limit):
        return declared
    return _GRACE_WITH_NO_LIMIT if limit is None else min(limit / 10, LONGEST_DEFAULT_GRACE)


def new_record(unit: Unit) -> Record:
    task = unit.task
    return {
        **blank_record(task.stage.name, task.name, time.time()),
        "version": task.version,
        "definition": task.definition,
        "command_digest": command_digest(task),
        "inputs": task.inputs,
        "read": list(unit.read()),
    }
