"""Join a task's GPUs, spelt as its site wants, with the user's own options into one request."""

from __future__ import annotations

import re
from collections.abc import Sequence

from expgrid import sbatch_options
from expgrid.store.record_schema import TaskFile

# Slurm refuses whole GPUs beside shares of one.
_KINDS_OF_GPU = ("gpu", "shard", "mps")
_PER_NODE = {"--gres", "--gpus-per-node"}


def own_options(task: TaskFile) -> list[str]:
    """The site's, then the stage's."""
    return [*task["settings"]["extra"], *task["sbatch"]]


def spelling(task: TaskFile) -> str:
    option: str = task["settings"].get("gpu_option", "--gres")
    return option


def asked_by(words: Sequence[str]) -> dict[str, str]:
    """What these options say about GPUs: each one's name, and its [MODEL:]COUNT."""
    options = dict(sbatch_options.pairs(words))
    asked = {name: options[name] or "" for name in sbatch_options.GPUS if name in options}
    for kind, entry in _generic_resources(words).items():
        if kind in _KINDS_OF_GPU:
            asked["--gres"] = entry.partition(":")[2] or "1"
    if found := re.search(r"gres/gpu[:=]([^,]+)", options.get("--tres-per-task") or ""):
        asked["--tres-per-task"] = found[1].replace("=", ":")
    return asked


def wants_gpus(task: TaskFile) -> bool:
    if task["gpus"]:
        return True
    return any(count.rpartition(":")[2] != "0" for count in asked_by(own_options(task)).values())


def gpu_options(task: TaskFile, copies: int, default_gres: str = "") -> dict[str, str]:
    """By name, for so many equal tasks. Each replaces the user's option of that name."""
    words = own_options(task)
    theirs, ours = asked_by(words), _spelt(task, copies)
    if theirs and copies == task.get("nodes", 1) == 1:
        ours = {}
    replaced = theirs.keys() | (_PER_NODE if _PER_NODE & theirs.keys() else set())
    counts = {name: n for name, n in ours.items() if name not in replaced} | theirs

    # Slurm refuses a request that names the model in one place and not in another.
    named = (found[1] for n in theirs.values() if (found := re.fullmatch(r"([^,]+):\d+", n)))
    model = next(named, None) or task["gpu_type"] or task["settings"]["gpu_type"]
    options = {
        name: f"{model}:{n}" if model and n.isdigit() and int(n) else n
        for name, n in counts.items()
    }
    options.pop("--tres-per-task", None)  # it may hold more than GPUs

    defaults = _generic_resources([f"--gres={default_gres}"])
    others = [entry for kind, entry in defaults.items() if kind not in _KINDS_OF_GPU]
    gres = _generic_resources([f"--gres={','.join(others)}", *words])
    if "--gres" in options and gres.keys().isdisjoint(["shard", "mps"]):
        gres["gpu"] = f"gpu:{options['--gres']}"
    return options | ({"--gres": ",".join(gres.values())} if gres else {})


def _spelt(task: TaskFile, copies: int) -> dict[str, str]:
    option, each, nodes = spelling(task), task["gpus"], task.get("nodes", 1)
    if not each or option == "none":
        return {}
    if copies > 1:
        counts = {"--gpus-per-task": each}
    elif option != "--gpus":
        counts = {option: each}
    else:
        theirs = dict(sbatch_options.pairs(own_options(task))).get("--nodes") or ""
        nodes = int(fewest[0]) if (fewest := re.match(r"\d+", theirs)) else nodes
        counts = {"--gpus-per-node": each} if nodes > 1 else {}  # or they may be spread unevenly
    if option == "--gpus":
        counts["--gpus"] = each * copies * nodes
    return {name: str(count) for name, count in counts.items()}


def _generic_resources(words: Sequence[str]) -> dict[str, str]:
    """The entries of every --gres, by kind. sbatch itself would keep only the last option."""
    found: dict[str, str] = {}
    for value in (value for name, value in sbatch_options.pairs(words) if name == "--gres"):
        if not value or value.lower() == "none":
            found.clear()
            continue
        kinds: dict[str, list[str]] = {}
        for entry in value.replace("gres/", "").split(","):
            kinds.setdefault(entry.partition(":")[0], []).append(entry)
        found |= {kind: ",".join(entries) for kind, entries in kinds.items()}
    return found
