"""Which stages the command line's targets, --until and --omit-from ask for."""

from __future__ import annotations

from typing import Any

from snakemake.io import is_flagged

from expgrid.engine import internals
from expgrid.engine.rules import GridRules
from expgrid.engine.state import State
from expgrid.errors import UserError


def take_over_stages(workflow: Any, grid: GridRules) -> None:
    """A stage's rule has a wildcard, so Snakemake could neither aim at it nor force it."""
    dag, stages = workflow.dag_settings, grid.state.stage_of.keys()
    aims = [
        rule.name
        for rule in workflow.rules
        if rule.norun
        and not rule.output
        and internals.swap_input_function(rule, grid.everything, grid.everything_in_turn)
    ]
    dag.forcerun = set(dag.forcerun) - stages
    if named := stages & set(dag.targets):  # `snakemake train`
        if dag.forcetargets:
            raise UserError(f"--force: to run a stage again, write -R {min(named)}")
        dag.targets, dag.until = {*dag.targets, *aims[:1]} - named, {*dag.until, *named}


def can_feed(workflow: Any, state: State) -> bool:
    """Whether `grid.everything` can stay out of the DAG, and be fed to it as tasks become ready.

    That holds at any size, unless something needs Snakemake itself to know every job beforehand.
    """
    dag = workflow.dag_settings
    return not (
        any(map(_changes_the_dag, workflow.rules))
        or workflow.deployment_settings.deployment_method
        or workflow.scheduling_settings.prioritytargets
        or dag.batch
        or dag.allowed_rules
        or dag.target_jobs
        or not {*dag.until, *dag.omit_from} <= state.stage_of.keys()
    )


def stages_to_feed(workflow: Any, state: State) -> set[str]:
    if not (state.is_fed and state.wants_everything):
        return set()
    dag, stages = workflow.dag_settings, state.project.grid.stages
    until, omitted = (
        {state.stage_of.get(r) for r in rules} for rules in (dag.until, dag.omit_from)
    )
    asked_for = {name for name in stages if name in until or not dag.until}
    for name in reversed(stages):
        asked_for |= stages[name].before if name in asked_for else set()
    for name in stages:
        if name in omitted or not stages[name].before <= asked_for:
            asked_for.discard(name)
    return asked_for


def _changes_the_dag(rule: Any) -> bool:
    return rule.is_checkpoint or any(is_flagged(item, "from_queue") for item in rule.input)
