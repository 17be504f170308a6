"""Read from Snakemake's settings what its command line asks of a launch."""

from __future__ import annotations

import os
import re
from typing import Any

from snakemake.settings.enums import Quietness

from expgrid.backends.registry import ANY_EXECUTOR, THIS_MACHINE, backend_named
from expgrid.control.console import say
from expgrid.control.invocation import Invocation
from expgrid.engine import internals, log_filter
from expgrid.engine.state import State
from expgrid.errors import UserError, suggest

_QUIET = {Quietness.ALL, Quietness.RULES, Quietness.PROGRESS}


def read_invocation(workflow: Any, state: State, plugin: Any, settings: Any) -> Invocation:
    common, dag, output = plugin.common_settings, workflow.dag_settings, workflow.output_settings
    if common.touch_exec:
        raise UserError("--touch cannot make a task done; after a harmless edit: expgrid accept")
    executor, submit_command = plugin.name, getattr(settings, "submit_cmd", None)
    if common.dryrun_exec:
        executor, submit_command = internals.intended_executor()
    backend = backend_named(backend_of(executor, submit_command))
    chains_jobs = workflow.remote_execution_settings.immediate_submit
    if not backend.can_chain and (chains_jobs or state.project.options.after):
        option = "--immediate-submit" if chains_jobs else "--config after"
        raise UserError(f"{option}: only --profile slurm can chain jobs; leave it out")
    if workflow.execution_settings.retries:
        say("warning: --retries is for rules of your own; a stage has its own key, retries")
    for word in (*dag.forcerun, *dag.until, *dag.omit_from):
        if re.fullmatch(r"[\w-]+", word) and not (workflow.is_rule(word) or os.path.exists(word)):
            raise UserError(f'no stage or rule "{word}"; {suggest(word, sorted(state.stage_of))}')
    forced = (s for rule, s in state.stage_of.items() if dag.forceall or rule in dag.forcerun)
    return Invocation(
        backend=backend.name,
        is_real=not common.dryrun_exec,
        is_dry_run=common.dryrun_exec,
        forced_stages=frozenset(forced),
        chains_jobs=chains_jobs,
        prints_commands=output.printshellcmds,
        shows_progress=bool(log_filter.screens(workflow)) and _QUIET.isdisjoint(output.quiet or ()),
        has_colour=not output.nocolor,
    )


def backend_in(submit_command: object) -> str | None:
    """The back end that a profile hands to workflow/scripts/submit.sh. Unset, it is no string."""
    found = re.fullmatch(r'sh "\$EXPGRID_BRIDGE/submit.sh" (\w+)', str(submit_command))
    return found[1] if found else None


def backend_of(executor: str, submit_command: str | None) -> str:
    if executor in ("local", "dryrun"):
        return THIS_MACHINE
    if executor.startswith("expgrid-"):
        return executor.removeprefix("expgrid-")
    return backend_in(submit_command) or ANY_EXECUTOR
