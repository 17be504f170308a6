"""Write a job's folder, so that a node can run it with no knowledge of the grid."""

from __future__ import annotations

import os
import subprocess
import time
from functools import cached_property

from expgrid.backends.base import Backend
from expgrid.grid.script import render_script
from expgrid.grid.tasks import Task
from expgrid.grid.versions import command_digest
from expgrid.launch.scripts import ScriptFinder
from expgrid.plan.jobs import Job, Plan
from expgrid.project import Project
from expgrid.runner.shell import STRICT_SHELL
from expgrid.store import files, verdict
from expgrid.store.formats import FORMAT, Record, TaskFile, TeamPart
from expgrid.store.links import Links

_LONGEST_DEFAULT_GRACE = 120
_GRACE_WITH_NO_LIMIT = 10


class Preparer:
    def __init__(self, project: Project, plan: Plan) -> None:
        self._project, self._plan = project, plan
        self._scripts = ScriptFinder(project)

    def prepare(self, job: Job, backend: Backend) -> None:
        """Make the execution ready to start afresh or to continue. Live work is left as it is."""
        execution = job.execution
        os.makedirs(execution.path, exist_ok=True)
        if job.stored is None:
            self._write(job, backend, None)
        elif not job.is_live:
            lease = execution.lease()
            if (holder := lease.holder()).presence() == "gone" and lease.take_from(holder):
                try:
                    self._write(job, backend, execution.record())
                finally:
                    lease.release()
        for task in job.tasks:
            Links(self._project.store).point(task.stage.name, task.name, execution)

    def script(self, task: Task, backend: Backend) -> str:
        project, stage = self._project, task.stage.name
        python = project.site.settings(stage).python or backend.python(project, stage)
        return render_script(task, lambda other: self._plan.job(other).execution.out, python)

    def task_file(self, job: Job, backend: Backend, script: str) -> TaskFile:
        task, project = job.task, self._project
        stage, site = task.stage.settings, project.site.settings(task.stage.name)
        resources = project.resources(task)
        return {
            "format": FORMAT,
            "label": str(task),
            "read": list(job.read()),
            "backend": backend.name,
            "settings": backend.settings(project, task.stage.name),
            "origins": project.origins(task, backend.name),
            "project": str(project.root),
            "setup": site.setup,
            "wrapper": site.wrapper,
            "env": site.env,
            "inputs": task.inputs,
            "scripts": self._scripts.named_in(script),
            "outputs": task.paths(task.stage.outputs),
            "git": self._git_commit,
            "gpus": resources.gpus,
            "gpu_type": resources.gpu_type,
            "gpu_mem": resources.gpu_mem,
            "cpus": resources.cpus,
            "mem": resources.mem,
            "time": resources.time,
            "sbatch": resources.sbatch,
            "grace": _grace(stage.grace, resources.time),
            "signal": stage.signal,
            "slices": stage.slices,
            "retries": stage.retries,
            "on_timeout": stage.on_timeout,
            "team": _team_part(job),
        }

    def _write(self, job: Job, backend: Backend, record: Record | None) -> None:
        execution = job.execution
        if record and record["state"] == "done" and not job.trainers:
            return
        script = self.script(job.task, backend)
        task = self.task_file(job, backend, script)
        if job.stored:
            execution.save_submission(None)
            execution.clear_cancel()
            execution.unstamp()
        # A site's env may hold secrets.
        files.write_json(execution.file("task.json"), task, mode=0o600 if task["env"] else 0o666)
        files.write_text(execution.file("command.sh"), f"{STRICT_SHELL}{script}\n")
        record = record or _new_record(job)
        record["command"], record["name"] = script, job.task.name
        record["grid"] = self._project.grid.source.name
        verdict.close_attempt(record, "lost", None)
        verdict.renew(record, task)
        execution.save(record)

    @cached_property
    def _git_commit(self) -> str | None:
        command = ["git", "describe", "--always", "--abbrev=40", "--dirty", "--exclude=*"]
        try:
            found = subprocess.run(command, cwd=self._project.root, capture_output=True, text=True)
        except OSError:
            return None
        return found.stdout.strip() or None


def _team_part(job: Job) -> TeamPart | None:
    if not job.task.team:
        return None
    ready = job.task.stage.settings.ready
    trainers = [trainer.execution.key for trainer in job.trainers]
    return {"trainers": trainers, "ready": ready and ready.removeprefix("{dir}/")}


def _grace(declared: float | None, limit: float | None) -> float:
    if declared is not None and (limit is None or declared < limit):
        return declared
    return _GRACE_WITH_NO_LIMIT if limit is None else min(limit / 10, _LONGEST_DEFAULT_GRACE)


def _new_record(job: Job) -> Record:
    task = job.task
    return {
        "format": FORMAT,
        "stage": task.stage.name,
        "name": task.name,
        "grid": "",
        "version": task.version,
        "definition": task.definition,
        "command": "",
        "command_digest": command_digest(task),
        "inputs": task.inputs,
        "read": list(job.read()),
        "created": time.time(),
        "state": "queued",
        "reason": None,
        "detail": "",
        "attempts": 0,
        "history": [],
        "slices_used": 0,
        "slice_seconds": 0,
        "retries_used": 0,
        "mem": None,
        "handed_back": None,
    }
