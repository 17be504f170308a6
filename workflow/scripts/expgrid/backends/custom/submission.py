"""A task's job script, and the command that submits it."""

from __future__ import annotations

import glob
import math
import os
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from expgrid.backends.custom.node import walltime
from expgrid.backends.custom.shell import fill
from expgrid.backends.environment import write_environment
from expgrid.backends.requests import Allocation
from expgrid.store import files
from expgrid.store.execution import ENVIRONMENT_FILE

# A launch from within an interactive job must not pass that job's identity on.
_OF_THE_LAUNCHING_JOB = r"JOB_(ID|NAME)|NSLOTS|SGE_(HGR|O|JOB|TASK)_.*|PBS_(?!CONF).*|LSB_.*"
_LONGEST_LABEL = 60


def asked_for(resources: Mapping[str, Any]) -> list[str]:
    """The resources that a job has to request. Every job gets one CPU."""
    names = ("gpus", "gpu_type", "gpu_mem") if resources["gpus"] else ()
    cpus = ("cpus",) if (resources["cpus"] or 1) > 1 else ()
    return [name for name in (*names, *cpus, "mem", "time") if resources[name]]


def submit_template(settings: Mapping[str, Any], resources: Collection[str]) -> str:
    requests = (settings["requests"].get(name) for name in resources)
    options = " ".join(text.strip() for text in (*requests, *settings["options"]) if text)
    template: str = settings["submit"]
    return template.replace("{options}", options)


def submit_command(allocation: Allocation) -> str:
    task, log = allocation.task, allocation.execution.file("scheduler.log")
    mem, cpus, seconds = allocation.mem, task["cpus"] or 1, walltime(task)
    label = re.sub(r"[^\w.-]", "_", task["label"].replace("/", "."), flags=re.ASCII)
    values = {
        "script": _script(allocation),
        "name": f"{label[:_LONGEST_LABEL]}.{allocation.token}",
        # In a log's path, schedulers read : as a host, a comma as a list, $ and % as variables.
        "log": log if re.fullmatch(r"[\w /.=+@-]+", log) else os.devnull,
        "gpus": task["gpus"],
        "gpu_type": task["gpu_type"] if task["gpus"] else None,
        "gpu_mem": task["gpu_mem"] if task["gpus"] else None,
        "cpus": cpus,
        "mem": mem,
        "mem_per_cpu": mem and math.ceil(mem / cpus),
        "time": seconds and f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}",
        "minutes": seconds and math.ceil(seconds / 60),
    }
    words = {name: ["" if value is None else str(value)] for name, value in values.items()}
    return fill(submit_template(task["settings"], asked_for(task)), words)


def write_job_script(allocation: Allocation) -> None:
    execution, settings = allocation.execution, allocation.task["settings"]
    variables = {
        name: value
        for name, value in os.environ.items()
        if name not in settings["gpu_variables"] and not re.fullmatch(_OF_THE_LAUNCHING_JOB, name)
    }
    write_environment(execution, variables, settings["export"])
    for earlier in glob.glob("job.*.sh", root_dir=execution.path):
        files.remove(execution.file(earlier))
    line = shlex.join(["bash", execution.file(ENVIRONMENT_FILE), *allocation.command])
    files.write_text(_script(allocation), f"#!/bin/bash\nexec {line}\n", mode=0o755)


def _script(allocation: Allocation) -> str:
    # A name of its own, or a job that was given up could start with its successor's token.
    return allocation.execution.file(f"job.{allocation.token}.sh")
