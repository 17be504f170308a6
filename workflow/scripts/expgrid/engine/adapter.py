"""Turns a run of Snakemake into a launch: its settings, its executor and its scheduler."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.settings import ExecMode

from expgrid.backends.registry import backend_named
from expgrid.control.console import plain_errors
from expgrid.control.invocation import Invocation
from expgrid.control.launch import Launch
from expgrid.engine import internals, log_filter, targets
from expgrid.engine.executor import with_tasks
from expgrid.engine.invocation import backend_in, read_invocation
from expgrid.engine.rounds import in_rounds
from expgrid.engine.rules import GridRules
from expgrid.engine.scheduler import with_queue
from expgrid.engine.sources import open_project
from expgrid.engine.state import State
from expgrid.errors import UserError, describe


def attached(workflow: Any) -> GridRules:
    project, grid = open_project(workflow), getattr(workflow, "expgrid", None)
    if grid is None:
        state = State(project, is_controller=workflow.exec_mode == ExecMode.DEFAULT)
        grid = workflow.expgrid = GridRules(state)
        if state.is_controller:
            Adapter(workflow, grid)
    # Each `use rule` statement reads a module again.
    elif grid.state.project.grid.source != project.grid.source:
        raise UserError("a workflow can run only one grid; give the other a Snakefile of its own")
    return grid


class Adapter:
    def __init__(self, workflow: Any, grid: GridRules) -> None:
        self._workflow, self._grid, self._state = workflow, grid, grid.state
        internals.wrap(workflow, self._execute, self._before_dag, self._before_report)
        log_filter.hide_start_up_notes()
        # Snakemake demands both before we learn what it is asked for. `_adjust` takes them back.
        self._cores = workflow.resource_settings.cores
        self._notemp = workflow.storage_settings.notemp
        workflow.resource_settings.cores = self._cores or len(os.sched_getaffinity(0))
        workflow.storage_settings.notemp = True

    def _execute(self, execute: Callable[..., Any], **plugins: Any) -> Any:
        workflow, state = self._workflow, self._state
        with plain_errors():
            state.stage_of = self._grid.stage_rules(workflow)
            executor, settings = plugins["executor_plugin"], plugins["executor_settings"]
            invocation = read_invocation(workflow, state, executor, settings)
            has_scripts = backend_in(getattr(settings, "submit_cmd", None)) is not None
            self._adjust(invocation, has_scripts=has_scripts)
            targets.take_over_stages(workflow, self._grid)
            launch = Launch(state.project, invocation)
            state.follow(launch, is_fed=invocation.is_real and targets.can_feed(workflow, state))
            plugins |= with_queue(workflow, state, plugins)
            if invocation.is_real:
                plugins["executor_plugin"] = with_tasks(executor, state, has_scripts=has_scripts)
            with _telling_of_the_end(launch):
                return self._run(launch, partial(execute, **plugins))

    def _run(self, launch: Launch, execute: Callable[[], Any]) -> Any:
        workflow, state = self._workflow, self._state
        try:
            with log_filter.filtering(workflow, state), launch.running():
                gc.freeze()  # until the launch ends: a collection of the plan finds nothing
                try:
                    outcome = in_rounds(execute, state)
                finally:
                    gc.unfreeze()
                    state.follow(None)
        except (KeyboardInterrupt, WorkflowError):
            if launch.was_interrupted:
                internals.await_local_rules(workflow)
                sys.exit(130)
            raise
        if launch.has_failed_search:
            sys.exit(1)
        return outcome

    def _adjust(self, invocation: Invocation, *, has_scripts: bool) -> None:
        workflow, state, backend = self._workflow, self._state, backend_named(invocation.backend)
        workflow.execution_settings.lock = False  # ours needs no --unlock after a kill
        workflow.dag_settings.force_incomplete = True  # likewise for the user's own rules
        workflow.execution_settings.keep_going = True
        workflow.storage_settings.notemp = self._notemp or invocation.chains_jobs
        if backend.is_this_machine:
            internals.limit_cores(workflow, workflow.resource_settings.cores)
        else:
            workflow.resource_settings.cores = self._cores
        if not (backend.is_submitted_by_snakemake or invocation.chains_jobs):
            # Its timers multiply, and the dispatcher submits one job at a time anyway.
            workflow.scheduling_settings.max_jobs_per_timespan = None
        if not invocation.chains_jobs:  # Snakemake would then skip them; our executor does not
            stages = state.project.grid.stages
            workflow.localrules(*(r for r, s in state.stage_of.items() if stages[s].is_local))
        if has_scripts:  # they know only tasks
            workflow.localrules(*(r.name for r in workflow.rules if r.name not in state.stage_of))

    def _before_dag(self) -> None:
        workflow, state = self._workflow, self._state
        with plain_errors():
            state.stage_of = self._grid.stage_rules(workflow)
            plan = state.agenda.plan  # here, because errors in input functions get a traceback
        internals.keep_no_metadata(workflow, state.stage_of)
        internals.label_jobs(workflow.dag, self._task_name)
        internals.create_no_logs(workflow.dag, state.stage_of)
        if state.launch and state.launch.invocation.is_real:
            unfinished = (unit for unit in plan.units if unit.state != "done")
            internals.insist_on(workflow.dag, map(state.stamp, unfinished))
        elif state.launch is None:
            times = {
                state.stamp(unit): (unit.task.stage.name, history[0].started, history[-1].ended)
                for unit in plan.units
                if unit.state == "done" and (history := unit.history)
            }
            internals.lend_times(workflow, times)

    def _before_report(self) -> None:
        self._state.is_reporting = True
        log_filter.hide_warnings_about(self._state.store)  # that Snakemake has no metadata there

    def _task_name(self, job: Any) -> str | None:
        return unit.task.name if (unit := self._state.unit_of(job)) else None


@contextmanager
def _telling_of_the_end(launch: Launch) -> Iterator[None]:
    """The exit status is settled by then, and the results folder is free."""
    how, why = "has ended with failures", ""
    try:
        yield
        how = "has submitted its tasks" if launch.invocation.chains_jobs else "has succeeded"
    except WorkflowError:
        raise
    except Exception as error:
        how, why = "has stopped at an error", describe(error)
        raise
    finally:
        launch.notifier.ended("was interrupted" if launch.was_interrupted else how, why)
