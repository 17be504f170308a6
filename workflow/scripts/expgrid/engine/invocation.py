"""What Snakemake's command line asks of a launch."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from expgrid.errors import UserError, suggest
from expgrid.launch.bridge import backend_in
from expgrid.launch.console import say
from expgrid.launch.controller import Invocation
from expgrid.project import Project
from expgrid.store.formats import FOREIGN_EXECUTOR


def read_invocation(
    workflow: Any, project: Project, plugin: Any, executor_settings: Any
) -> Invocation:
    common, stages = plugin.common_settings, frozenset(project.grid.stages)
    if common.touch_exec:
        raise UserError("--touch cannot make a task done; after a harmless edit: expgrid accept")
    if common.dryrun_exec:
        plugin, executor_settings = _intended_executor()
    backend = _backend_of(plugin, executor_settings)
    hands_over = workflow.remote_execution_settings.immediate_submit
    if backend != "slurm" and (hands_over or project.options.after):
        option = "--immediate-submit" if hands_over else "--config after"
        raise UserError(f"{option}: only --profile slurm can chain jobs; leave it out")
    if workflow.execution_settings.retries:
        say("warning: --retries is for rules of your own; a stage has its own key, retries")
    dag = workflow.dag_settings
    for word in (*dag.forcerun, *dag.until, *dag.omit_from):
        if (
            re.fullmatch(r"[\w-]+", word)
            and not workflow.is_rule(word)
            and not os.path.exists(word)
        ):
            raise UserError(f'no stage or rule "{word}"; {suggest(word, sorted(stages))}')
    return Invocation(
        backend=backend,
        is_real=not common.dryrun_exec,
        is_dry_run=common.dryrun_exec,
        forced_stages=stages if dag.forceall else stages & set(dag.forcerun),
        prints_commands=workflow.output_settings.printshellcmds,
        hands_over=hands_over,
    )


def _backend_of(plugin: Any, executor_settings: Any) -> str:
    if plugin.common_settings.local_exec:
        return "local"
    if plugin.name == "expgrid-slurm":
        return "slurm"
    return backend_in(getattr(executor_settings, "submit_cmd", None) or "") or FOREIGN_EXECUTOR


def _intended_executor() -> tuple[Any, Any]:
    """Under -n, Snakemake tells a workflow only of the dry-run executor. Its caller knows more."""
    frame: Any = sys._getframe()
    while frame.f_code.co_name != "execute_workflow":
        frame = frame.f_back
    return frame.f_locals["executor_plugin"], frame.f_locals["executor_settings"]
