"""Write the folder in which `expgrid run` tries one task. No plan ever looks into it."""

from __future__ import annotations

import os
from dataclasses import replace

from expgrid.backends.api import Backend
from expgrid.backends.registry import THIS_MACHINE, backend_named, enclosing_scheduler
from expgrid.control.preparation import Preparer
from expgrid.errors import UserError
from expgrid.grid.script import arguments_json
from expgrid.grid.tasks import Task
from expgrid.plan.plan import Plan
from expgrid.plan.project import Project
from expgrid.runner.command_line import THREAD_VARIABLES
from expgrid.runner.shell import STRICT_SHELL
from expgrid.store import files
from expgrid.store.execution import ARGUMENTS, Execution

# In a debugger, Ctrl-C is no warning: what goes on after it may still end well.
_CTRL_C_AS_USUAL = "trap - INT\n"


def prepare_scratch(project: Project, plan: Plan, task: Task) -> Execution:
    """Inside a scheduler's job the task gets that job's GPUs, and elsewhere this machine's."""
    backend = enclosing_scheduler() or backend_named(THIS_MACHINE)
    if backend.is_this_machine:
        _validate(project, backend, task)
    unit = plan.unit(task)
    unit.tasks, unit.execution = [task], project.store.new_scratch(task.stage.name)
    scratch, preparer = unit.execution, Preparer(project, plan)
    script, file = preparer.script(task, backend), preparer.task_file(unit, backend)
    file["nodes"], file["time"], file["team"] = 1, None, None
    file["setup"] = _CTRL_C_AS_USUAL + file["setup"]
    if backend.is_this_machine:
        file["env"] = dict.fromkeys(THREAD_VARIABLES, str(file["cpus"] or 1)) | file["env"]
    os.makedirs(scratch.out)
    scratch.save_task(file)
    if content := arguments_json(task):
        files.write_text(scratch.file(ARGUMENTS), f"{content}\n")
    files.write_text(scratch.file("command.sh"), f"{STRICT_SHELL}{_CTRL_C_AS_USUAL}{script}\n")
    return scratch


def _validate(project: Project, backend: Backend, task: Task) -> None:
    request = project.request(backend, task)
    request = replace(request, resources=request.resources.model_copy(update={"nodes": 1}))
    try:
        backend.validate([request])
    except UserError as error:
        if not request.resources.gpus:
            raise
        job = f"srun --gres=gpu:{request.resources.gpus} --pty expgrid run ..."
        raise UserError(f"{error}\nOn a cluster, run it inside a job, as in: {job}") from None
