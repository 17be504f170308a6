"""What an attempt used: real processes, and a stand-in nvidia-smi."""

import json
import os
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from expgrid.backends.pool.usage import usage_from
from expgrid.gpus import probe
from expgrid.gpus.probe import Gpu, GpuProcess
from expgrid.gpus.usage import GpuTally
from expgrid.runner.command import Command
from expgrid.runner.meter import Meter, Pace
from expgrid.runner.process_usage import ProcessTally
from expgrid.runner.spread import usage as spread_usage
from expgrid.store import processes
from expgrid.store.execution import Execution
from harness import wait_for
from harness.gpus import StandInGpus

QUICK = Pace(0.01, 0.01)
OURS, THEIRS = 10, 20


@pytest.fixture
def start(tmp_path):
    started = []

    def start(*line):
        child = subprocess.Popen(line, cwd=tmp_path, start_new_session=True)
        started.append(Command(processes.identify(child.pid), child))
        return started[-1]

    yield start
    for command in started:
        command.kill()


@pytest.fixture
def sampled(start, tmp_path):
    """The figures of a Python program, from one sample after its last line."""

    def sampled(program):
        ready = "open('ready', 'w'); time.sleep(600)"
        command = start(sys.executable, "-Sc", f"import mmap, os, time\n{program}\n{ready}")
        wait_for((tmp_path / "ready").exists)
        tally = ProcessTally(command.leader)
        tally.sample()
        return tally.figures(None)

    return sampled


@pytest.fixture
def cards(tmp_path, monkeypatch):
    project = SimpleNamespace(root=tmp_path / "project", env=dict(os.environ))
    folder = StandInGpus(project, 2).folder
    monkeypatch.setenv("PATH", project.env["PATH"])
    return folder


def calls(cards):
    return len((cards / "calls").read_text()) if (cards / "calls").exists() else 0


def test_workers_are_added_up_with_shared_pages_once_and_no_neighbour(sampled, start, tmp_path):
    neighbour = "import time; x = b'x' * (80 << 20); open('other', 'w'); time.sleep(600)"
    start(sys.executable, "-Sc", neighbour)
    wait_for((tmp_path / "other").exists)
    used = sampled("""
shared = b"x" * (60 << 20)
reader, writer = os.pipe()
for _ in range(3):
    if not os.fork():
        own = b"y" * (20 << 20)
        os.write(writer, b".")
        time.sleep(600)
    os.read(reader, 1)
""")
    assert 120 <= used["mem"] < 150


def test_a_spike_between_samples_counts_and_a_mapped_file_does_not(sampled):
    used = sampled("""
with open(os.__file__, "rb") as file:
    maps = [mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) for _ in range(800)]
for mapped in maps:
    mapped[::4096]
assert sum(map(len, maps)) > 25 << 20
len(b"x" * (50 << 20))
""")
    assert 50 <= used["mem"] < 70


def test_cpu_time_includes_a_worker_that_nobody_waited_for(sampled):
    used = sampled("""
reader, writer = os.pipe()
if not os.fork():
    if os.fork():
        os._exit(0)
    while time.process_time() < 0.2: pass
    os.write(writer, b".")
    time.sleep(600)
os.read(reader, 1)
""")
    assert 0.18 <= used["cpu_seconds"] < 0.5


def test_work_that_is_handed_to_a_client_makes_the_figures_partial(sampled):
    assert sampled("open('/proc/self/comm', 'w').write('docker')")["is_partial"]


def test_an_adopted_command_has_partial_figures_or_none(start):
    adopted = Command(start("sleep", "600").leader)
    assert Meter(adopted, []).stop() == {}
    assert wait_for(lambda: metered(adopted, 0.05))["is_partial"]


def metered(command, seconds):
    meter = Meter(command, [], QUICK)
    time.sleep(seconds)
    return meter.stop()


def test_a_short_command_is_measured_without_nvidia_smi(start, cards):
    command = start("sh", "-c", "sleep 0.3; exit 3")
    meter = Meter(command, ["0"])
    wait_for(lambda: not command.is_running())
    assert (set(meter.stop()), command.status(), calls(cards)) == ({"mem", "cpu_seconds"}, 3, 0)


def test_gpu_figures_are_those_of_the_commands_own_processes(start, cards):
    command, neighbour = start("sleep", "600"), start("sleep", "600")
    rows = [f"GPU-1abc, {command.leader['pid']}, 3000, python a, b"]
    rows.append(f"GPU-0abc, {neighbour.leader['pid']}, 9000, python")
    (cards / "processes").write_text("\n".join(rows))
    (cards / "percent").write_text("37")
    meter = Meter(command, ["1"], gpu_pace=QUICK)
    wait_for(lambda: calls(cards) > 2)
    used = meter.stop()
    assert (used["gpu_mem"], used["gpu_capacity"], used["gpu_percent"]) == (3000, 16384, 37)


def test_a_failing_nvidia_smi_leaves_no_gpu_figure(start, cards):
    (cards / "fault").write_text("Failed to initialize NVML: Driver/library version mismatch")
    meter = Meter(start("sleep", "600"), ["0"], gpu_pace=QUICK)
    wait_for(lambda: calls(cards) == 3)
    assert not any("gpu" in key for key in meter.stop())


def test_a_hanging_nvidia_smi_is_not_waited_for_and_ends_by_itself(start, cards, monkeypatch):
    monkeypatch.setattr(probe, "_SAMPLE_SECONDS", 2)
    (cards / "nvidia-smi").write_text(f"#!/bin/sh\necho $$ > {cards}/pid\nexec sleep 600\n")
    meter = Meter(start("sleep", "600"), ["0"], gpu_pace=QUICK)
    hung = int(wait_for(lambda: (cards / "pid").exists() and (cards / "pid").read_text()))
    assert not any("gpu" in key for key in meter.stop())
    assert processes.status(hung)
    wait_for(lambda: not processes.status(hung), timeout=30)


def test_a_card_that_is_split_by_mig_has_no_percent(cards):
    (cards / "percent").write_text("[N/A]")
    assert [(gpu.number, gpu.total, gpu.percent) for gpu in probe.sample()] == [
        (0, 16384, None),
        (1, 16384, None),
    ]


def card(number=0, percent=0, used=1, **by_owner):
    pids = {"ours": OURS, "theirs": THEIRS}
    listed = [GpuProcess(pids[owner], mem, "python") for owner, mem in by_owner.items()]
    return Gpu(number, f"GPU-{number}", "V100", 16000, used, listed, percent=percent)


SEEN = {"gpu_mem": 900, "gpu_capacity": 16000}
CASES = {
    "alone, after loading": ("0", [[card()], [card(0, 80, ours=900)]], SEEN | {"gpu_percent": 40}),
    "beside a neighbour": ("0", [[card(0, 80, ours=900, theirs=5000)]], SEEN),
    "numbered otherwise": ("0", [[card(), card(1, 80, ours=900)]], SEEN | {"gpu_percent": 80}),
    "not named": ("unnamed", [[card(), card(1, 80, ours=900)]], SEEN | {"gpu_percent": 80}),
    "one of two": (
        "0,1",
        [[card(0, 80, ours=900), card(1), card(2)]],
        SEEN | {"gpu_percent": 40, "idle_gpus": 1},
    ),
    "never used": ("GPU-1", [[card(0, 90, theirs=1), card(1)]] * 2, {"idle_gpus": 1}),
    "never used, but for a gap": ("0", [[card()], [], [card()]], {}),
    "a neighbour, or ours in a container": ("0", [[card()], [card(0, 80, theirs=900)]], {}),
    "a container that lists no process": ("0", [[card()], [card(used=900)]], {}),
    "MIG": ("MIG-7", [[card(0, None, None, ours=900)]], {"gpu_mem": 900}),
    "MIG, unseen": ("0", [[card(0, None, None)]], {}),
    "no memory figure": ("0", [[card(0, 80, None, ours=None)]], {"gpu_percent": 80}),
}


@pytest.mark.parametrize(("devices", "samples", "expected"), CASES.values(), ids=CASES)
def test_a_gpu_figure_is_the_tasks_own_or_absent(devices, samples, expected):
    tally = GpuTally(devices.split(","))
    for gpus in samples:
        tally.add(gpus, {OURS}, 5)
    assert tally.figures() == expected | ({"gpu_samples": len(samples)} if expected else {})


def test_hosts_are_joined_and_a_silent_one_makes_the_figures_partial(tmp_path):
    execution = Execution(str(tmp_path))
    first = {"mem": 900, "cpu_seconds": 1, "gpu_percent": 80, "gpu_samples": 9} | SEEN
    second = {"mem": 500, "cpu_seconds": 2, "idle_gpus": 1, "gpu_samples": 8}
    for attempt, rank, used in [(1, 0, first), (1, 1, second), (2, 1, second)]:
        spread_usage.leave(execution, attempt, rank, used)
    assert spread_usage.collect(execution, 1, 2) == second | SEEN | {"mem": 900, "cpu_seconds": 3}
    assert spread_usage.collect(execution, 2, 2) == second | {"is_partial": True}
    assert not os.listdir(tmp_path)


MIB = 2**20
CONTAINERS = {
    "a spike": (
        [f"{MIB} {5 * MIB} {6 * MIB}", f"0 0 {9 * MIB} 150"],
        {"mem": 4, "cpu_seconds": 1.5},
    ),
    "killed": ([f"{2 * MIB} 0 {2 * MIB}", "17 3"], {"mem": 2, "is_partial": True}),
    "no cgroup of its own": (["0 0 0 150"], {"cpu_seconds": 1.5}),
    "started by an earlier release": ([], {}),
}


@pytest.mark.parametrize(("lines", "expected"), CONTAINERS.values(), ids=CONTAINERS)
def test_a_containers_figures_leave_out_cached_files(lines, expected):
    assert usage_from(lines) == expected


def test_a_launch_records_each_tasks_own_figures(project):
    cards = StandInGpus(project, 1).folder
    (cards / "percent").write_text("37")
    project.write("spike.py", "import time\nb'x' * (200 << 20)\nwhile time.process_time() < 0.4: 0")
    project.write(
        "train.sh",
        f"""
        : > {cards}/calls
        echo "GPU-0abc, $$, 3000, python" > {cards}/processes
        until [ "$(wc -l < {cards}/calls)" -ge 2 ]; do sleep 0.5; done
        sleep 1
        """,
    )
    stages = {
        "spike": {"command": "{python} -S spike.py"},
        "train": {"command": "sh train.sh", "resources": {"gpus": 1, "mem": "8G"}},
    }
    project.grid(json.dumps({"experiments": {"a": {}}, "stages": stages}))
    project.snakemake()
    spike, train = (project.record(f"{stage}/a.0")["history"][0]["used"] for stage in stages)
    assert 190 < spike["mem"] < 240
    assert train["mem"] < 100
    assert train["cpu_seconds"] < 0.4 <= spike["cpu_seconds"]
    assert (train["gpu_mem"], train["gpu_percent"]) == (3000, 37)
    assert "resources: {mem: 512M, time: 5m}" in project.expgrid("status", "--usage", "train").out
