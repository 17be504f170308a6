"""Every name of Snakemake's that expgrid uses and that is not public, each with its reason."""

from __future__ import annotations

import os
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from logging import LogRecord
from typing import Any, TypeVar

import snakemake

from expgrid.errors import UserError

OLDEST, FIRST_UNSUPPORTED = (9, 20), (10, 0)
F = TypeVar("F", bound=Callable[..., Any])

_WORKFLOW, _DAG = "snakemake.workflow:Workflow", "snakemake.dag:DAG"
_SCHEDULER = "snakemake.scheduling.job_scheduler:JobScheduler"
_relied_on: list[tuple[str, str]] = []


def _relies_on(owner: str, names: str) -> Callable[[F], F]:
    _relied_on.extend((owner, name) for name in names.split())
    return lambda function: function


# Snakefiles commonly use these, but no interface promises them.
_relies_on(_WORKFLOW, "async_run global_resources local_exec localrules register_resource")
_relies_on(_WORKFLOW, "configfiles workdir_init")
_relies_on("snakemake.rules:Rule", "is_checkpoint norun")


def require_supported_snakemake() -> None:
    version = snakemake.__version__
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    wanted = "snakemake>={}.{},<{}.{}".format(*OLDEST, *FIRST_UNSUPPORTED)
    problem = f"expgrid cannot work with Snakemake {version}"
    if not OLDEST <= numbers < FIRST_UNSUPPORTED:
        raise UserError(f"{problem}; run: pip install '{wanted}'")
    for owner, name in _relied_on:
        if not _has(owner, name):
            remedy = f"upgrade expgrid, or run: pip install '{wanted},<{version}'"
            raise UserError(f"{problem}, which has no {owner}.{name}; {remedy}")


def _has(owner: str, name: str) -> bool:
    try:
        found = pkgutil.resolve_name(owner)
    except (ImportError, AttributeError):
        return False
    constructors = (getattr(found, method, None) for method in ("__init__", "__post_init__"))
    assigned = (f.__code__.co_names for f in constructors if f and hasattr(f, "__code__"))
    return hasattr(found, name) or any(name in names for names in assigned)


# ---- Taking part


@_relies_on(_WORKFLOW, "execute _build_dag create_report")
def wrap(
    workflow: Any,
    execute: Callable[..., Any],
    before_dag: Callable[[], None],
    before_report: Callable[[], None],
) -> None:
    """Handlers cannot stand in: `onstart` comes after the DAG is built, and none of them runs when
    there is nothing to do or under `module`. Plugins are chosen by a profile, which may be absent.
    """
    own_execute, build_dag, report = workflow.execute, workflow._build_dag, workflow.create_report

    def build_dag_after_us() -> None:
        before_dag()
        build_dag()

    def report_after_us(*arguments: Any, **keywords: Any) -> None:
        before_report()
        report(*arguments, **keywords)

    workflow.execute = lambda **plugins: execute(own_execute, **plugins)
    workflow._build_dag, workflow.create_report = build_dag_after_us, report_after_us


@_relies_on("snakemake.cli", "parse_args")
def parsed_command_line(words: list[str]) -> Any:
    """Only the command line finds and merges profiles; the Python API takes their outcome."""
    return pkgutil.resolve_name("snakemake.cli:parse_args")(words)[1]


@_relies_on("snakemake.cli", "args_to_api")
def intended_executor() -> tuple[str, str | None]:
    """Its name and any submit command. Under -n a workflow is told only of the dry-run executor."""
    frame: Any = sys._getframe()
    while frame and frame.f_code.co_name != "args_to_api":
        frame = frame.f_back
    if frame is None:  # through Snakemake's Python API
        return "local", None
    arguments = frame.f_locals["args"]
    if arguments.executor == "dryrun":  # older releases overwrite it
        words = sys.argv[1 : sys.argv.index("--") if "--" in sys.argv else None]
        arguments = frame.f_locals["parser"].parse_args(words)
    return arguments.executor or "local", arguments.cluster_generic_submit_cmd


@_relies_on(_WORKFLOW, "modifier_stack")
@_relies_on("snakemake.modules:WorkflowModifier", "namespace globals")
def enclosing_module(workflow: Any) -> tuple[str | None, Mapping[str, Any]]:
    """The `module` that is being read, if any, and the main Snakefile's own `config`."""
    return workflow.modifier_stack[-1].namespace, workflow.modifier_stack[0].globals["config"]


@_relies_on("snakemake.shell:shell", "_process_prefix _process_suffix")
def has_shell_affixes() -> bool:
    """`shell.prefix` and `shell.suffix` can only be set, and they apply to the stages too."""
    shell = pkgutil.resolve_name("snakemake.shell:shell")
    return bool(shell._process_prefix or shell._process_suffix)


@_relies_on(_WORKFLOW, "global_resources")
def limit_cores(workflow: Any, cores: int) -> None:
    """Without --cores, Snakemake has registered no limit by the time a Snakefile can set one."""
    workflow.global_resources["_cores"] = cores


@_relies_on(_SCHEDULER, "global_resources resources running")
def set_limit(workflow: Any, name: str, limit: int) -> None:
    """While jobs run, `register_resource` alone would forget what they hold."""
    workflow.register_resource(name, limit)
    if scheduler := workflow.scheduler:
        held = sum(job.scheduler_resources.get(name, 0) for job in scheduler.running)
        scheduler.global_resources[name], scheduler.resources[name] = limit, limit - held


@_relies_on(_SCHEDULER, "_local_executor")
def await_local_rules(workflow: Any) -> None:
    """Under a cluster's executor Snakemake forgets them at Ctrl-C, and then crashes as it exits."""
    if (scheduler := workflow.scheduler) and scheduler._local_executor:
        scheduler._local_executor.cancel()


# ---- Jobs that join and leave the DAG one by one. The public way, `from_queue`, resolves all
# items again at each poll and keeps finished jobs, so a task's cost would grow with the grid.


@_relies_on("snakemake.rules:Rule", "input")
def swap_input_function(rule: Any, old: Callable[..., Any], new: Callable[..., Any]) -> bool:
    """An input function is not told which rule asks. Returns whether the rule had `old`."""
    places = [n for n, item in enumerate(rule.input) if old in (item, getattr(item, "callable", 0))]
    for place in places:
        rule.input[place] = new
    return bool(places)


@_relies_on(_DAG, "forcefiles")
def insist_on(dag: Any, stamps: Iterable[str]) -> None:
    """Snakemake skips a missing input if what is made from it seems current. -R would also make
    each of these a target."""
    dag.forcefiles.update(stamps)


@_relies_on(_DAG, "_len _jobid")
def expect_jobs(dag: Any, jobs: int) -> int:
    """Snakemake ends at once if it counts none. Returns the first job id that is free."""
    dag._len += jobs
    return len(dag._jobid)


@_relies_on(_DAG, "new_job reason _jobid _priority _needrun _ready_jobs")
async def add_ready_job(dag: Any, rule: Any, execution_id: str, jobid: int, priority: int) -> Any:
    job = await dag.new_job(rule, wildcards_dict={"execution": execution_id})
    dag._jobid[job], dag._priority[job] = jobid, priority
    dag.reason(job).missing_output.update(job.output)
    dag._needrun.add(job)
    dag._ready_jobs.add(job)
    return job


@_relies_on(_DAG, "_finished _reason _dependencies depending job_cache job_factory")
@_relies_on("snakemake.jobs:JobFactory", "cache")
@_relies_on(_SCHEDULER, "_validated_jobs")
def forget_job(dag: Any, job: Any) -> None:
    for members in (dag._needrun, dag._ready_jobs, dag._finished):
        members.discard(job)
    for table in (dag._jobid, dag._priority, dag._reason, dag._dependencies, dag.depending):
        table.pop(job, None)
    for product in job.products():
        dag.job_cache.pop((job.rule, product), None)
    dag.job_factory.cache.pop((job.rule.name, *sorted(job.wildcards_dict.items())), None)
    dag.workflow.scheduler._validated_jobs.discard(job)


@_relies_on(_DAG, "finish")
def after_each_job(dag: Any, callback: Callable[[Any], Any]) -> None:
    """Executors hear only of their own jobs, and scheduler plugins only once one is ready."""
    finish = dag.finish

    async def finish_and_tell(job: Any, **keywords: Any) -> Any:
        outcome = await finish(job, **keywords)
        await callback(job)
        return outcome

    dag.finish = finish_and_tell


@_relies_on(_SCHEDULER, "_error_jobs failed")
def before_each_turn(scheduler: Any, callback: Callable[[set[Any]], None]) -> None:
    """With the jobs that have just failed, of which no plugin hears if they were local.

    Snakemake looks for ready jobs next, and ends if there are none.
    """
    error_jobs, known = scheduler._error_jobs, set[Any]()

    def error_jobs_and_tell() -> None:
        error_jobs()
        failed = scheduler.failed - known if len(scheduler.failed) > len(known) else set()
        known.update(failed)
        callback(failed)

    scheduler._error_jobs = error_jobs_and_tell


@_relies_on(_SCHEDULER, "_open_jobs")
def wake(scheduler: Any) -> None:
    """From any thread. Otherwise it takes a turn only when a job ends."""
    scheduler._open_jobs.release()


@_relies_on(_SCHEDULER, "_errors failed")
def overlook_failures(scheduler: Any, jobs: set[Any]) -> None:
    """Snakemake's exit status tells of every job that has ever failed."""
    scheduler._errors = not scheduler.failed <= jobs


@_relies_on(_DAG, "_ready_jobs")
def hold_back(dag: Any, jobs: set[Any]) -> None:
    """Snakemake would wait for ever for a ready job that is never chosen."""
    dag._ready_jobs -= jobs


@_relies_on(_DAG, "bfs targetjobs")
def jobs_behind_targets(dag: Any) -> Iterator[Any]:
    """`dag.jobs` also holds those that --until has cut off."""
    jobs: Iterator[Any] = dag.bfs(dag.dependencies, *dag.targetjobs)
    return jobs


@_relies_on("snakemake.jobs:Job", "attempt")
def ask_for_resources_again(job: Any) -> None:
    """`retries:` would do that, but also for failures that no retry is left for."""
    job.attempt += 1


# ---- Snakemake's own metadata, which records replace


@_relies_on(_WORKFLOW, "persistence")
def keep_no_metadata(workflow: Any, rules: Collection[str]) -> None:
    """It would rerun finished tasks. --drop-metadata would also affect the user's own rules."""
    persistence = workflow.persistence
    started, finished = persistence.started, persistence.finished

    def started_unless_ours(job: Any, external_jobid: str | None = None) -> None:
        if job.rule.name not in rules:
            started(job, external_jobid=external_jobid)

    async def finished_unless_ours(job: Any) -> None:
        if job.rule.name not in rules:
            await finished(job)

    persistence.started, persistence.finished = started_unless_ours, finished_unless_ours


@_relies_on(_DAG, "handle_log")
def create_no_logs(dag: Any, rules: Collection[str]) -> None:
    """Snakemake creates a missing log after each job, and aborts the run if the disk refuses."""
    handle_log = dag.handle_log

    async def handle_log_unless_ours(job: Any) -> None:
        if job.rule.name not in rules:
            await handle_log(job)

    dag.handle_log = handle_log_unless_ours


@_relies_on("snakemake.persistence:PersistenceBase", "started finished metadata")
@_relies_on("snakemake.persistence", "MetadataRecord")
def lend_times(workflow: Any, times: Mapping[str, tuple[str, float, float | None]]) -> None:
    """The rule, start and end of each output, for the statistics of --report."""
    record = pkgutil.resolve_name("snakemake.persistence:MetadataRecord")
    metadata = workflow.persistence.metadata
    lent = {
        path: record(rule=rule, job_hash=hash(path), starttime=start, endtime=end)
        for path, (rule, start, end) in times.items()
    }
    workflow.persistence.metadata = lambda path: lent.get(str(path)) or metadata(path)


# ---- What Snakemake shows


@_relies_on(_DAG, "new_wildcards")
def label_jobs(dag: Any, name_of: Callable[[Any], str | None]) -> None:
    """--dag would show each task's folder id, the rule's only wildcard."""
    wildcards = dag.new_wildcards
    dag.new_wildcards = lambda job: {("name", name)} if (name := name_of(job)) else wildcards(job)


def narrator_of(record: LogRecord) -> str | None:
    """Who tells of a run's routine steps. Such messages have no event, so go by their source file.

    If one moves, the user merely sees more lines.
    """
    source = "/".join(record.pathname.split(os.sep)[-2:])
    return {
        "snakemake/api.py": "api",
        "snakemake/workflow.py": "workflow",
        "snakemake/logging.py": "workflow",
        "scheduling/job_scheduler.py": "scheduler",
        "snakemake_executor_plugin_cluster_generic/__init__.py": "executor",
    }.get(source)
