"""The sbatch line. tests/clusters/slurm gives such lines to Slurm itself."""

import shlex

import pytest

from expgrid.backends.registry import backend_named
from expgrid.control import preflight
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project


def agenda_of(project, stages):
    project.grid(f"experiments: {{a: {{}}}}\nstages: {{{stages}}}")
    loaded = Project(Source(project.root, project.root / "config/config.yaml"), Options())
    return Agenda(loaded, Invocation(backend="slurm", is_dry_run=True))


def components(project, stages, *beginnings):
    """Of the first job, the last of each option whose name begins so."""
    agenda = agenda_of(project, stages)
    line = backend_named("slurm").preview(agenda.allocation(next(iter(agenda.wanted))))
    found = []
    for component in line.split(" : "):
        last = {word.partition("=")[0]: word for word in shlex.split(component)}
        found.append(" ".join(last[name] for name in sorted(last) if name.startswith(beginnings)))
    return found


@pytest.mark.parametrize(
    ("site", "resources", "expected"),
    [
        ({"gpu_option": "--gpus", "gpu_type": "a40"}, "gpus: 2", "--gpus=a40:2"),
        ({"gpu_option": "--gpus"}, "gpus: 2, sbatch: -N3", "--gpus=6 --gpus-per-node=2"),
        ({"gpu_option": "--gpus", "extra": "--gres=ssd:5"}, "gpus: 1", "--gpus=1 --gres=ssd:5"),
        ({"gpu_option": "--gpus-per-node"}, "gpus: 2, nodes: 2", "--gpus-per-node=2"),
        ({"gpu_option": "none", "gpu_type": "a40"}, "gpus: 2", ""),
        ({"extra": "--gres=ssd:5"}, "gpus: 1, sbatch: --gres gpu:3", "--gres=ssd:5,gpu:3"),
        ({"extra": "--gres=ssd:5"}, "gpus: 1, sbatch: --gres=ssd:9", "--gres=ssd:9,gpu:1"),
        ({"extra": "--gres=ssd:5"}, "gpus: 1, sbatch: --gres=none", "--gres=gpu:1"),
        ({}, "sbatch: --gres=none", "--gres=none"),
        ({}, "gpus: 1, gpu_type: a40, sbatch: --gres=shard:2", "--gres=shard:2"),
        ({}, "gpus: 1, sbatch: '--gres=gpu:a40:1,gpu:t4:1'", "--gres=gpu:a40:1,gpu:t4:1"),
        ({}, "gpus: 1, sbatch: --tres-per-task=gres/gpu=1", ""),
        ({}, "gpus: 2, nodes: 2, sbatch: --gpus=a40:4", "--gpus=a40:4 --gres=gpu:a40:2"),
        ({}, "gpus: 2, nodes: 2, sbatch: --gpus-per-node=2", "--gpus-per-node=2"),
    ],
)
def test_gpus_are_asked_for_once(project, site, resources, expected):
    project.site(slurm=site)
    stage = f"train: {{command: train, resources: {{{resources}}}}}"
    assert components(project, stage, "--g") == [expected]


def test_other_generic_resources_of_the_shell_are_kept(project, monkeypatch):
    monkeypatch.setenv("SBATCH_GRES", "gpu:4,ssd:5")
    assert components(project, "train: {command: train}", "--g") == ["--gres=ssd:5"]


@pytest.mark.parametrize(
    ("copies", "expected"),
    [(1, ["--mem=12000M", "--mem=1024M"]), (40, ["--mem-per-cpu=2000M", "--mem-per-cpu=1024M"])],
)
def test_no_component_counts_memory_per_node_before_one_that_counts_per_cpu(
    project, copies, expected
):
    project.site(per_gpu={"cpus": 6, "mem": "12000M"})
    stages = f"""
        train: {{command: train, resources: {{gpus: 1}}}},
        agents: {{command: play, during: train, copies: {copies}, resources: {{mem: 1G}}}}"""
    assert components(project, stages, "--mem") == expected


@pytest.mark.parametrize(
    ("name", "value", "is_refused"),
    [
        ("SBATCH_CLUSTERS", "other", True),
        ("SBATCH_WAIT", "1", True),
        ("SBATCH_ARRAY_INX", "1-4", True),
        ("SLURM_CLUSTERS", "one,two", True),
        ("SLURM_CLUSTERS", "one", False),
        ("SBATCH_ACCOUNT", "lab", False),
    ],
)
def test_a_variable_is_checked_like_its_option(project, monkeypatch, name, value, is_refused):
    monkeypatch.setattr("shutil.which", lambda program: program)
    monkeypatch.setenv(name, value)
    agenda = agenda_of(project, "train: {command: train}")
    said = "\n".join(preflight.validate(agenda, list(agenda.wanted)))
    assert (f"would be refused: {name} is set in your shell" in said) == is_refused
