"""Cards with no memory of their own, MIG, AMD and Podman, against stand-ins for their tools."""

import json
import subprocess

import pytest

from expgrid.backends.custom.node import CustomNode
from expgrid.backends.custom.settings import CustomSettings
from expgrid.backends.local.backend import LocalBackend
from expgrid.backends.local.node import LocalNode
from expgrid.backends.pool import host_cache, ssh
from expgrid.backends.pool.backend import PoolBackend
from expgrid.backends.pool.protocol import framed
from expgrid.errors import UserError
from expgrid.gpus.choice import Claim, Policy, Request, choose
from expgrid.gpus.probe import parse
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.runner.node import Node
from harness.gpus import StandInGpus

GB10 = "0, GPU-0abc, [N/A], [N/A], NVIDIA GB10\n"
A100 = "0, GPU-0abc, 81920, 39, NVIDIA A100\n"
GRID = """
experiments: {a: {}}
stages:
  train: {command: "echo {gpu_ids} > {dir}/ids", resources: {gpus: 1}}
"""


@pytest.fixture
def gpus(project, monkeypatch):
    """Those of this machine, and of a pool's one host, whose scripts run here too."""
    gpus = StandInGpus(project, 1)
    project.grid(GRID)
    (gpus.folder / "docker").write_text('#!/bin/sh\n[ "$1" != version ] || cat "${0%/*}/version"\n')
    (gpus.folder / "docker").chmod(0o755)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    for module in (host_cache, ssh):
        monkeypatch.setattr(module, "runtime_folder", lambda: str(project.root.parent))
    for name in ("PATH", "EXPGRID_CLAIMS"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.chdir(project.root)

    def ask(_, script, __):
        return subprocess.check_output(["sh"], input=framed(script), text=True)

    monkeypatch.setattr(ssh, "ask", ask)
    return gpus


def validate(project, backend, **settings):
    if backend.name == "pool":
        settings |= {"hosts": {"gpu1": [0]}, "image": "lab"}
    project.site(**{backend.name: settings})
    opened = Project(Source.find(None), Options())
    return backend.validate([opened.request(backend, task) for task in opened.grid.tasks])


def test_a_card_with_no_memory_of_its_own_is_used_under_no_process(project, gpus):
    (gpus.folder / "gpus").write_text(GB10)
    project.site(local={"free": "no-process"})
    assert json.loads(project.expgrid("gpus", "--json").out)[0]["state"] == "free"
    project.snakemake()
    assert [path.read_text() for path in project.root.glob("results/store/*/*/out/ids")] == ["0\n"]
    assert validate(project, PoolBackend(), free="no-process") == []


@pytest.mark.parametrize("kind", [LocalBackend, PoolBackend])
@pytest.mark.parametrize("free", ["idle", "room"])
def test_other_policies_say_why_they_cannot_use_it(project, gpus, kind, free):
    (gpus.folder / "gpus").write_text(GB10)
    with pytest.raises(UserError, match=f"memory, which free: {free} needs .set free: no-process"):
        validate(project, kind(), free=free)


@pytest.mark.parametrize(
    ("row", "processes", "claims", "why_not"),
    [
        (GB10, "", [], None),
        (GB10, "GPU-0abc, 7, 900, python", [], "is used by process 7"),
        (GB10, "", [Claim("train/a", 1024, lambda _: False)], "is taken by train/a"),
        (GB10.replace("N/A", "Unknown Error"), "", [], "too few suitable"),
    ],
)
def test_such_a_card_is_never_shared_and_a_broken_one_is_not_like_it(
    row, processes, claims, why_not
):
    cards = parse(row, processes)
    chosen = choose(cards, {"GPU-0abc": claims}, Request(1, None, 1024), Policy("no-process", 100))
    assert why_not in chosen if why_not else chosen == cards


@pytest.mark.parametrize("kind", [LocalBackend, PoolBackend])
@pytest.mark.parametrize("row", [A100, GB10], ids=["with memory", "without"])
def test_a_card_in_mig_mode_is_refused(project, gpus, kind, row):
    (gpus.folder / "gpus").write_text(row)
    (gpus.folder / "mig").write_text("GPU-0abc, Disabled\n")
    assert validate(project, kind(), free="no-process") == []
    (gpus.folder / "mig").write_text("GPU-0abc, Enabled\n")
    with pytest.raises(UserError, match="is split into MIG instances"):
        validate(project, kind(), free="no-process")


def test_a_task_takes_the_whole_card_beside_one_in_mig_mode():
    cards = parse(A100 + A100.replace("0, GPU-0", "1, GPU-1"), "", "GPU-0abc, Enabled")
    assert choose(cards, {}, Request(1, None, None), Policy("idle", 100)) == cards[1:]


def test_podman_gets_no_gpu_task_but_other_tasks(project, gpus):
    (gpus.folder / "version").write_text("Client:       Podman Engine\nVersion:      4.3.1\n")
    with pytest.raises(UserError, match="gpu1: its docker is Podman"):
        validate(project, PoolBackend())
    project.edit("gpus: 1", "gpus: 0")
    assert validate(project, PoolBackend()) == []


CUDA, ROCR = "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"


@pytest.mark.parametrize(
    ("node", "wanted", "given", "ids", "pinned"),
    [
        (Node, 2, {ROCR: "2,3"}, ["2", "3"], {CUDA: "0,1"}),
        (Node, 2, {ROCR: "2,3", CUDA: "2,3"}, ["2", "3"], {CUDA: "2,3"}),
        (Node, 0, {ROCR: "2"}, [], {CUDA: "", ROCR: ""}),
        (Node, 1, {CUDA: "MIG-5c89"}, ["MIG-5c89"], {CUDA: "MIG-5c89"}),
        (CustomNode, 1, {ROCR: "3,1"}, ["3"], {CUDA: "0"}),
    ],
)
def test_a_schedulers_gpus_are_known_and_pinned(monkeypatch, node, wanted, given, ids, pinned):
    for name in (CUDA, ROCR):
        monkeypatch.setenv(name, given.get(name, ""))
        if name not in given:
            monkeypatch.delenv(name)
    task = {"gpus": wanted, "time": None, "sbatch": [], "settings": CustomSettings().model_dump()}
    assert node(None, task).reserve(None) == ids
    variables = node(None, task).environment(ids)
    assert {name: variables[name] for name in (CUDA, ROCR) if name in variables} == pinned


def test_amds_variable_in_the_users_shell_does_not_renumber_this_machines_cards(monkeypatch):
    monkeypatch.delenv(CUDA, raising=False)
    monkeypatch.setenv(ROCR, "1")
    assert LocalNode(None, {"gpus": 1}).environment(["1"])[CUDA] == "1"
