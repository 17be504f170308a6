"""The sbatch line for an allocation."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from expgrid import sbatch_options
from expgrid.backends.requests import Allocation
from expgrid.backends.slurm.geometry import task_geometry
from expgrid.store.execution import RUNNER_LOG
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
    "gres": sbatch_options.GPUS,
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
    first, *others = (_component(group, allocation, dependencies) for group in allocation.shape)
    rest = [word for component in others for word in (":", *component)]
    return ["sbatch", "--parsable", *first, f"--wrap=exec {shlex.join(allocation.command)}", *rest]


def _component(
    group: Sequence[Member], allocation: Allocation, dependencies: list[str]
) -> list[str]:
    task = group[0].task
    settings = task["settings"]
    extra = [*settings["extra"], *task["sbatch"]]
    # The last of two equal options wins, so the user's are joined with ours.
    comments = _take(extra, "--comment")
    dependencies = [*_take(extra, "--dependency", "-d"), *dependencies]
    options = {
        "job-name": job_name(task["label"]),
        "chdir": task["project"],
        "output": allocation.execution.file(RUNNER_LOG).replace("%", "%%"),
        "open-mode": "append",
        "export": "ALL",
        **task_geometry(group),
        "time": math.ceil((allocation.time or 0) / 60),  # any component's would end the whole job
        **{key: settings[key] for key in ("account", "partition", "qos", "constraint")},
        "exclude": ",".join(settings["exclude"]),
        "dependency": ",".join(dependencies),
        "kill-on-invalid-dep": dependencies and "yes",
    }
    asked = dict(sbatch_options.pairs(extra))
    rivals = _RIVALS | _RIVALS_OF_ONE_PROCESS if options["ntasks"] == 1 else _RIVALS
    for name, theirs in rivals.items():
        if not asked.keys().isdisjoint(theirs):
            options.pop(name, None)
    return [
        *(f"--{name}={value}" for name, value in options.items() if value),
        "--requeue" if settings["requeue"] else "--no-requeue",
        *extra,
        *_with_gpu_type(asked, task["gpu_type"] if task["gpus"] else None),
        *_also_excluding(asked.get("--exclude") or ",".join(settings["exclude"]), allocation),
        f"--comment={' '.join([*comments, TOKEN_PREFIX + allocation.token])}",
    ]


def _with_gpu_type(asked: sbatch_options.Options, model: str | None) -> list[str]:
    """The user's counts of GPUs again, with the model that our --gres would have named."""
    counts = {name: asked.get(name) or "" for name in sbatch_options.GPUS}
    return [f"{name}={model}:{n}" for name, n in counts.items() if model and n.isdigit()]


def _also_excluding(theirs: str, allocation: Allocation) -> list[str]:
    hosts = ",".join(filter(None, [theirs, *allocation.avoided]))
    return [f"--exclude={hosts}"] if allocation.avoided else []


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
