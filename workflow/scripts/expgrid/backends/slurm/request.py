"""The sbatch line for a task."""

from __future__ import annotations

import math
import shlex
from collections.abc import Sequence

from expgrid import runner
from expgrid.backends.base import Order
from expgrid.store.execution import RUNNER_LOG
from expgrid.store.formats import TaskFile

TOKEN_PREFIX = "expgrid:"


def job_name(label: str) -> str:
    return label.replace("/", ":", 1)


def sbatch_line(order: Order, after_any: Sequence[str] = ()) -> list[str]:
    task = order.task
    extra = [*task["settings"]["extra"], *task["sbatch"]]
    # The last of two equal options wins, so the user's are joined with ours.
    comments = _take(extra, "--comment")
    dependencies = _take(extra, "--dependency", "-d")
    if order.after:
        dependencies.append(":".join(["afterok", *order.after]))
    if after_any:
        dependencies.append(":".join(["afterany", *after_any]))
    line = [
        "sbatch",
        "--parsable",
        f"--job-name={job_name(task['label'])}",
        f"--chdir={task['project']}",
        f"--output={order.execution.file(RUNNER_LOG).replace('%', '%%')}",
        "--open-mode=append",
        "--export=ALL",
        "--requeue" if task["settings"]["requeue"] else "--no-requeue",
        *resource_options(task, order.mem),
        *extra,
        f"--comment={' '.join([*comments, TOKEN_PREFIX + order.token])}",
    ]
    if dependencies:
        line += [f"--dependency={','.join(dependencies)}", "--kill-on-invalid-dep=yes"]
    return [
        *line,
        f"--wrap=exec {shlex.join([*runner.COMMAND, order.execution.path, order.token])}",
    ]


def resource_options(task: TaskFile, mem: int | None) -> list[str]:
    settings = task["settings"]
    gpu = ["gpu", task["gpu_type"] or settings["gpu_type"], str(task["gpus"])]
    options = {
        "nodes": 1,
        "ntasks": 1,
        "cpus-per-task": task["cpus"],
        "mem": mem and f"{mem}M",
        "time": task["time"] and math.ceil(task["time"] / 60),
        "gres": task["gpus"] and ":".join(filter(None, gpu)),
        **{key: settings[key] for key in ("account", "partition", "qos", "constraint")},
        "exclude": ",".join(settings["exclude"]),
    }
    return [f"--{name}={value}" for name, value in options.items() if value]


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
