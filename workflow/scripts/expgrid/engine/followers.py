"""Do what a stage's `shell:` line does for a local task, with no shell and no new Python.

The line itself runs wherever Snakemake would put something around it, such as a conda environment.
"""

from __future__ import annotations

import os
import resource
from collections.abc import Callable
from functools import partial
from subprocess import CalledProcessError
from typing import Any

from snakemake.shell import shell

from expgrid import runner
from expgrid.errors import UserError, describe
from expgrid.launch.console import say
from expgrid.launch.controller import Launch
from expgrid.runner.follower import follow
from expgrid.store.execution import Execution

_SCRATCH_VARIABLES = ("TMPDIR", "TMP", "TEMPDIR", "TEMP")
_DESCRIPTORS_PER_TASK = 5  # Snakemake's event loop for its thread, and the supervisor's pipe


def follow_in_threads(workflow: Any, launch: Launch) -> None:
    if not (
        workflow.deployment_settings.deployment_method
        or shell._process_prefix
        or shell._process_suffix
    ):
        _allow_descriptors(_DESCRIPTORS_PER_TASK * (workflow.resource_settings.cores or 0) + 100)
        for stage in launch.project.grid.stages:
            rule = workflow.get_rule(stage)
            rule.run_func = partial(_run, launch, rule.run_func)


def _allow_descriptors(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < needed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(needed, hard), hard))


def _run(launch: Launch, shell_line: Callable[..., None], *arguments: Any) -> None:
    params, _, threads, resources = arguments[2:6]
    execution = Execution(os.path.abspath(params.folder))
    variables = dict.fromkeys(runner.THREAD_VARIABLES, str(threads))
    if scratch := resources.get("tmpdir"):
        variables |= dict.fromkeys(_SCRATCH_VARIABLES, scratch)
    try:
        if execution.task()["backend"] != "local":  # adopted from another back end
            return shell_line(*arguments)
        start = partial(launch.fork_server.start, variables=variables)
        status = follow(execution, start, lambda: not launch.was_interrupted)
    except (UserError, OSError) as error:
        say(describe(error))
        status = 1
    if status:
        raise CalledProcessError(status, params.runner)
    return None
