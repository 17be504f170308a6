"""The sbatch line for an allocation."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from expgrid.backends.requests import Allocation
from expgrid.backends.slurm.geometry import task_geometry
from expgrid.store.execution import RUNNER_LOG
from expgrid.store.team import Member

TOKEN_PREFIX = "expgrid:"
# Slurm takes only one option of each of these groups, so the user's own replaces ours.
_RIVALS = (("mem", "mem-per-cpu", "mem-per-gpu"), ("cpus-per-task", "cpus-per-gpu"))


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
    for group_of_rivals in _RIVALS:
        if any(word.partition("=")[0].removeprefix("--") in group_of_rivals for word in extra):
            options = {
                name: value for name, value in options.items() if name not in group_of_rivals
            }
    return [
        *(f"--{name}={value}" for name, value in options.items() if value),
        "--requeue" if settings["requeue"] else "--no-requeue",
        *extra,
        f"--comment={' '.join([*comments, TOKEN_PREFIX + allocation.token])}",
    ]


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
