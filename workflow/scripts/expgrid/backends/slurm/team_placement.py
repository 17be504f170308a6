"""Slurm starts a heterogeneous job only on other nodes for each component, and else keeps it
pending on an idle cluster. A team that cannot be placed so shares one node, as a plain job.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from expgrid import sbatch_options
from expgrid.backends.answers import Refused, Unreachable
from expgrid.backends.requests import Allocation
from expgrid.backends.slurm.client import ask, fields, is_passing, is_too_early, run
from expgrid.backends.slurm.gpu_request import asked_by, own_options
from expgrid.backends.slurm.sbatch import also_excluding, requests
from expgrid.store.team import Member

NOT_APART = "the cluster has no separate nodes for this trainer and its workers"
_SIZES = ("--nodes", "--mem", "--cpus-per-task", "--cpus-per-gpu", *sbatch_options.RANKS)
_OUT_OF_SERVICE = "not available \\(|nodes are busy|DOWN state|reservation"


class TeamPlacement:
    def __init__(self) -> None:
        self._answers: dict[str, bool] = {}

    def fits_apart(self, team: Allocation) -> bool:
        """Slurm is asked once for each kind of team. May raise Unreachable."""
        components = requests(team)
        if (key := str(components)) not in self._answers:
            self._answers[key] = _fit_apart(components)
        return self._answers[key]


def _fit_apart(components: list[list[str]]) -> bool:
    for _ in components:
        taken: list[str] = []
        for index, words in enumerate(components):
            if (nodes := _nodes_for(words, taken)) is None:
                return True  # in doubt, or refused for another reason, which sbatch will say
            if not nodes:
                components = [words, *components[:index], *components[index + 1 :]]
                break  # it may fit if it is the first to choose
            taken.append(nodes)
        else:
            return True
    return False


def _nodes_for(words: list[str], taken: list[str]) -> str | None:
    """Where Slurm would start it. Empty if it fits only on those that are taken."""
    said = run("sbatch", "--test-only", *also_excluding(words, taken), "--wrap=true").stderr
    if found := re.search(r" on nodes (\S+)", said):
        return found[1]
    if re.search(_OUT_OF_SERVICE, said):
        return None
    if is_passing(said) or is_too_early(said):
        raise Unreachable(said)
    return "" if taken and re.search("node configuration|Node count|processors", said) else None


def on_one_node(team: Allocation) -> Allocation:
    """One task that asks for the sum, with the first trainer's settings."""
    members = [member for group in team.shape for member in group]
    tasks = [group[0].task for group in team.shape]
    for task in tasks:
        words = own_options(task)
        sizes = (name for name, _ in sbatch_options.pairs(words) if name in _SIZES)
        if option := next(iter([*sizes, *asked_by(words)]), None):
            remedy = f"to let them share one, give resources instead of {option}"
            raise Refused(f"{NOT_APART}; {remedy}")
    models = {task["gpu_type"] or task["settings"]["gpu_type"] for task in tasks if task["gpus"]}
    if len(models := models - {None}) > 1:
        raise Refused(f"{NOT_APART}; to let them share one, give them the same gpu_type")
    features = sorted({task["settings"]["constraint"] for task in tasks} - {None})
    whole = team.task.copy()
    whole["settings"] = whole["settings"] | {
        "constraint": "&".join(f"({f})" if "|" in f and features[1:] else f for f in features),
        "exclude": sorted({node for task in tasks for node in task["settings"]["exclude"]}),
    }
    whole["sbatch"] = [word for task in reversed(tasks) for word in task["sbatch"]]
    whole["time"], whole["gpu_type"] = team.time, next(iter(models), None)
    whole["gpus"] = sum(member.task["gpus"] for member in members)
    whole["cpus"] = sum(member.task["cpus"] or 1 for member in members)
    return team._replace(shape=[[Member(team.execution, whole, _memory(team, members))]])


def _memory(team: Allocation, members: Sequence[Member]) -> int | None:
    """Members that name none count for what the cluster would have given them."""
    named = sum(member.mem or 0 for member in members)
    unnamed = [member.task["cpus"] or 1 for member in members if not member.mem]
    if not (named and unnamed):
        return named or None
    partition = (team.task["settings"]["partition"] or "").partition(",")[0]
    for what in (["partition", partition], ["config"]) if partition else (["config"],):
        defaults = fields(ask("scontrol", "show", *what))
        for key, times in (("DefMemPerCPU", sum(unnamed)), ("DefMemPerNode", 1)):
            if defaults.get(key, "").isdigit():
                return named + times * int(defaults[key])
    return None  # with no default, a job gets all of its node's memory
