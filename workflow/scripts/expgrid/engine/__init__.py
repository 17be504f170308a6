"""The only package that touches Snakemake's private attributes. pyproject.toml bounds its version.

The public hooks cannot keep expgrid's promises: `onstart` comes after the DAG is built, none of
them runs when there is nothing to do, and a profile can be left out or overridden.
"""

from __future__ import annotations

import asyncio
import atexit
import gc
import inspect
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import snakemake.workflow
from snakemake.common import overwrite_function_params
from snakemake.resources import Resource
from snakemake_interface_common.exceptions import WorkflowError
from snakemake_interface_executor_plugins.settings import ExecMode

from expgrid.engine import metadata
from expgrid.engine.ending import hasten_exit
from expgrid.engine.feed import Feed, stages_to_feed
from expgrid.engine.followers import follow_in_threads
from expgrid.engine.invocation import read_invocation
from expgrid.engine.log_filter import showing_progress
from expgrid.engine.scheduler import Scheduler
from expgrid.errors import UserError, describe
from expgrid.grid.load import Source
from expgrid.launch.bridge import Bridge
from expgrid.launch.console import say
from expgrid.launch.controller import Launch
from expgrid.launch.rules import GridRules, StageRule
from expgrid.plan.jobs import Job
from expgrid.project import Options, Project
from expgrid.store.formats import FOREIGN_EXECUTOR

Workflow = Any
SnakemakeJob = Any


def attach(workflow: Workflow) -> GridRules:
    """Load the grid and take part in whatever Snakemake goes on to do."""
    with _plain_errors():
        # Snakemake's own reading of the file has turned `no` into False, so it is read again.
        configfiles = workflow.config_settings.configfiles
        if len(configfiles) > 1:
            raise UserError("--configfile: a grid is one file; name only one")
        options = Options.parse(workflow.config_settings.config)
        project = Project(Source.find(configfiles[0] if configfiles else None), options)
        grid = GridRules(project, is_controller=workflow.exec_mode == ExecMode.DEFAULT)
        if grid.is_controller:
            workflow.expgrid = Engine(workflow, grid)
            atexit.register(hasten_exit, workflow)
    return grid


@contextmanager
def _plain_errors() -> Iterator[None]:
    """SystemExit is the one exception that Snakemake does not print with a traceback."""
    try:
        yield
    except (UserError, OSError) as error:
        say(describe(error))
        sys.exit(1)


def _remember_signatures() -> None:
    """Snakemake would otherwise inspect each of these several times for every job."""
    for function in (Resource.evaluate, *filter(inspect.isfunction, vars(StageRule).values())):
        overwrite_function_params(function, inspect.signature(function).parameters)


class Engine:
    def __init__(self, workflow: Workflow, grid: GridRules) -> None:
        self._workflow, self._grid = workflow, grid
        self._stages = frozenset(grid.project.grid.stages)
        self._execute, workflow.execute = workflow.execute, self._execute_as_launch
        self._build_dag, workflow._build_dag = workflow._build_dag, self._build_and_begin
        self._is_executing = False
        self.bridge: Bridge | None = None
        self.feed: Feed | None = None
        self._has_default_cores = workflow.resource_settings.cores is None
        if self._has_default_cores:
            workflow.resource_settings.cores = len(os.sched_getaffinity(0))
        workflow.storage_settings.notemp |= "--immediate-submit" in sys.argv or "--is" in sys.argv

    @property
    def launch(self) -> Launch:
        return self._grid.launch

    def job_of(self, job: SnakemakeJob) -> Job | None:
        """None for a job of the user's own rules."""
        is_ours = not job.is_group() and job.rule.name in self._stages
        return self._grid.jobs_by_id[job.wildcards.execution] if is_ours else None

    def _execute_as_launch(self, **arguments: Any) -> Any:
        with _plain_errors():
            invocation = read_invocation(
                self._workflow,
                self._grid.project,
                arguments["executor_plugin"],
                arguments["executor_settings"],
            )
            self._grid.launch = launch = Launch(self._grid.project, invocation)
            self._adjust_settings(arguments)
            self._connect_executor(arguments["executor_plugin"])
            follow_in_threads(self._workflow, launch)
            _remember_signatures()
            self._is_executing = True
            snakemake.workflow.JobScheduler = Scheduler
            try:
                with launch.running(), showing_progress(launch):
                    outcome = self._execute(**arguments)
                    self.feed = None
                    self._grid.reset()
                    return outcome
            except (KeyboardInterrupt, WorkflowError):
                if launch.was_interrupted:
                    sys.exit(130)
                raise
            finally:
                self._is_executing = False
                gc.unfreeze()

    def _adjust_settings(self, arguments: dict[str, Any]) -> None:
        workflow, dag = self._workflow, self._workflow.dag_settings
        workflow.execution_settings.lock = False  # ours needs no --unlock after a kill
        workflow.execution_settings.keep_going = True
        dag.force_incomplete = True  # likewise for the user's own rules
        dag.forcerun = set(dag.forcerun) - self._stages
        if named := self._stages & set(dag.targets):  # `snakemake train`
            if dag.forcetargets:
                raise UserError(f"--force: to run a stage again, write -R {min(named)}")
            dag.targets, dag.until = set(dag.targets) - named, {*dag.until, *named}
        if (
            self.launch.invocation.backend != FOREIGN_EXECUTOR
            and not self.launch.invocation.hands_over
        ):
            # Its timers multiply, and the dispatcher submits one job at a time anyway.
            workflow.scheduling_settings.max_jobs_per_timespan = None
        if self.launch.invocation.backend == "local":
            workflow.global_resources["_cores"] = workflow.resource_settings.cores
        elif self._has_default_cores:
            workflow.resource_settings.cores = None
        if self.launch.invocation.hands_over:
            workflow._localrules -= self._stages  # Snakemake would skip them; our executor will not
        # The default scheduler starts a solver process for every decision.
        if arguments["scheduler_plugin"].name == "ilp":
            registry = snakemake.scheduling.job_scheduler.SchedulerPluginRegistry()
            arguments["scheduler_plugin"] = registry.get_plugin("greedy")
            arguments["scheduler_settings"] = arguments["greedy_scheduler_settings"]

    def _connect_executor(self, plugin: Any) -> None:
        invocation = self.launch.invocation
        if not invocation.is_real or invocation.backend in ("local", FOREIGN_EXECUTOR):
            return
        if invocation.backend != "slurm":
            self.bridge = Bridge(self.launch)
            # Our submit script knows only tasks.
            self._workflow._localrules |= {
                rule.name for rule in self._workflow.rules
            } - self._stages

        async def sleep_until_news(executor: Any) -> None:
            deadline = time.monotonic() + executor.next_seconds_between_status_checks
            while executor.wait and time.monotonic() < deadline:
                await asyncio.sleep(0.1)
                if self.bridge and self.bridge.take_news():
                    break

        plugin.executor.sleep = sleep_until_news

    def _build_and_begin(self) -> None:
        workflow = self._workflow
        with _plain_errors():
            if not self.launch.finished:
                _ = self.launch.plan  # here, because errors in input functions get a traceback
            metadata.keep_none_for_stages(workflow.persistence, self._stages)
            self._label_by_name(workflow.dag)
            fed_stages = stages_to_feed(workflow, self._grid)
            self._grid.is_fed = fed_stages is not None
            self._build_dag()
            if not self._is_executing:
                metadata.lend_times(workflow.persistence, self._grid)
                return
            dag = workflow.dag
            asked_for = {self.job_of(job) for job in dag.bfs(dag._dependencies, *dag.targetjobs)}
            if fed_stages is not None:
                self.feed = Feed(workflow, self._grid, fed_stages, in_dag=asked_for)
                asked_for |= self._grid.fed
            limits = self.launch.begin([job for job in asked_for if job and job.state != "done"])
            for stage in self._stages:
                limits |= self._grid.project.site.job_limits(stage)
            for name, limit in limits.items():
                if name not in workflow.global_resources:
                    workflow.register_resource(name, limit)
            gc.freeze()  # until the launch ends, since a collection of the plan finds nothing

    def _label_by_name(self, dag: Any) -> None:
        new_wildcards = dag.new_wildcards

        def label(job: SnakemakeJob) -> Any:
            ours = self.job_of(job)
            return {("name", ours.task.name)} if ours else new_wildcards(job)

        dag.new_wildcards = label
