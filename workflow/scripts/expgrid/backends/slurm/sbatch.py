"""The sbatch line for an allocation."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Sequence
from itertools import pairwise

from expgrid import sbatch_options
from expgrid.backends.requests import Allocation
from expgrid.backends.slurm.geometry import task_geometry
from expgrid.backends.slurm.gpu_request import gpu_options, own_options
from expgrid.store.execution import RUNNER_LOG
from expgrid.store.record_schema import TaskFile
from expgrid.store.team import Member

TOKEN_PREFIX = "expgrid:"
# Each of our options gives way to the user's that Slurm would refuse, or overrule, beside it.
_RIVALS = {
    "mem": sbatch_options.MEMORY,
    "mem-per-cpu": sbatch_options.MEMORY,
    "cpus-per-task": ("--cpus-per-task", "--cpus-per-gpu"),
}
# A command that runs once may start ranks of its own. --use-min-nodes leaves the nodes to Slurm.
_RIVALS_OF_ONE_PROCESS = {
    "nodes": ("--nodes", "--use-min-nodes"),
    "ntasks": ("--nodes", "--use-min-nodes", *sbatch_options.RANKS),
}


def job_name(label: str) -> str:
    return label.replace("/", ":", 1)


def sbatch_line(allocation: Allocation, after_any: Sequence[str] = ()) -> list[str]:
    """A team is one heterogeneous job, so that Slurm starts all of it or none."""
    dependencies = [
        ":".join([kind, *ids])
        for kind, ids in (("afterok", allocation.after), ("afterany", after_any))
        if ids
    ]
    first, *others = (
        _component(group[0].task, request, allocation, dependencies)
        for group, request in zip(allocation.shape, requests(allocation), strict=True)
    )
    rest = [word for component in others for word in (":", *component)]
    return ["sbatch", "--parsable", *first, f"--wrap=exec {shlex.join(allocation.command)}", *rest]


def requests(allocation: Allocation) -> list[list[str]]:
    """What each component asks for, with nothing that names the job."""
    found: list[list[str]] = []
    # sbatch carries --mem and --exclude over to later components, and then refuses --mem-per-cpu.
    counts_per_cpu = False
    for group in reversed(allocation.shape):
        words = _request(group, allocation, counts_per_cpu=counts_per_cpu)
        found.insert(0, also_excluding(words, allocation.avoided))
        counts_per_cpu |= not _names(words).isdisjoint(["--mem-per-cpu", "--mem-per-gpu"])
    for earlier, words in pairwise(found):
        if "--exclude" in _names(earlier) - _names(words):
            words.append("--exclude=")
    return found


def also_excluding(words: list[str], nodes: Sequence[str]) -> list[str]:
    excluded = filter(None, [dict(sbatch_options.pairs(words)).get("--exclude"), *nodes])
    return [*words, f"--exclude={','.join(excluded)}"] if nodes else words


def _request(group: Sequence[Member], allocation: Allocation, *, counts_per_cpu: bool) -> list[str]:
    task = group[0].task
    settings, extra = task["settings"], own_options(task)
    asked = _names(extra)
    gpus = gpu_options(task, len(group), os.environ.get("SBATCH_GRES", ""))
    options = {
        **task_geometry(group, counts_per_cpu=counts_per_cpu),
        **{name[2:]: value for name, value in gpus.items() if name not in asked},
        "time": math.ceil((allocation.time or 0) / 60),  # any component's would end the whole job
        **{key: settings[key] for key in ("account", "partition", "qos", "constraint")},
        "exclude": ",".join(settings["exclude"]),
    }
    rivals = _RIVALS | _RIVALS_OF_ONE_PROCESS if options["ntasks"] == 1 else _RIVALS
    for name, theirs in rivals.items():
        if not asked.isdisjoint(theirs):
            options.pop(name, None)
    given = dict(sbatch_options.pairs(extra))
    return [
        *(f"--{name}={value}" for name, value in options.items() if value),
        "--requeue" if settings["requeue"] else "--no-requeue",
        *extra,
        *(f"{name}={value}" for name, value in gpus.items() if given.get(name, value) != value),
    ]


def _component(
    task: TaskFile, request: list[str], allocation: Allocation, dependencies: list[str]
) -> list[str]:
    # The last of two equal options wins, so the user's are joined with ours.
    comments = _take(request, "--comment")
    dependencies = [*_take(request, "--dependency", "-d"), *dependencies]
    options = {
        "job-name": job_name(task["label"]),
        "chdir": task["project"],
        "output": allocation.execution.file(RUNNER_LOG).replace("%", "%%"),
        "open-mode": "append",
        "export": "ALL",
        "dependency": ",".join(dependencies),
        "kill-on-invalid-dep": dependencies and "yes",
    }
    return [
        *(f"--{name}={value}" for name, value in options.items() if value),
        *request,
        f"--comment={' '.join([*comments, TOKEN_PREFIX + allocation.token])}",
    ]


def _names(words: Sequence[str]) -> set[str]:
    return {name for name, _ in sbatch_options.pairs(words)}


def _take(options: list[str], *names: str) -> list[str]:
    """Remove the named options from the list, and return their values."""
    values, rest = [], []
    words = iter(options)
    for word in words:
        name, equals, value = word.partition("=")
        if name in names:
            values.append(value if equals else next(words, ""))
        else:
            rest.append(word)
    options[:] = rest
    return values
