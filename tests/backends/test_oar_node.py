"""The runner's side of OAR, with a job's environment and files made by hand."""

import math
import os
import signal
import time

import pytest

from expgrid.backends.oar import node as oar
from expgrid.backends.oar.settings import OarSettings
from expgrid.runner.command import NotStarted
from expgrid.store.execution import Execution
from expgrid.store.lease import Lease

# As OAR 2.5 writes it: a line for each core.
RESOURCES = """\
 core = '7' , gpu = '12' , gpudevice = '3' , network_address = 'a' , minor = '/dev/nvidia2'
 core = '8' , gpu = '12' , gpudevice = '3' , network_address = 'a' , minor = '/dev/nvidia2'
 core = '2' , gpu = '10' , gpudevice = '1' , network_address = 'a' , minor = '/dev/nvidia0'
 core = '9' , gpu = '13' , gpudevice = '0' , network_address = 'b' , minor = '/dev/nvidia1'
"""


@pytest.fixture
def node(tmp_path, monkeypatch):
    def make(settings=None, *, age=0, walltime=3600, listed=4, **changes):
        (resources := tmp_path / "resources").write_text(RESOURCES)
        os.utime(resources, (time.time() - age,) * 2)
        monkeypatch.setenv("OAR_RESOURCE_PROPERTIES_FILE", str(resources))
        monkeypatch.setenv("OAR_NODEFILE", str(resources))
        monkeypatch.setenv("OAR_JOB_WALLTIME_SECONDS", str(walltime))
        monkeypatch.setattr(oar, "probe", lambda: [None] * listed)
        task = {"gpus": 2, "grace": 60, "time": 3600, "on_timeout": "fail", "slices": 2}
        task |= {"retries": 0, "settings": OarSettings(**settings or {}).model_dump(), **changes}
        return oar.OarNode(Execution(f"{tmp_path}/store/train/x"), task)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    yield make
    signal.signal(oar.CHECKPOINT_SIGNAL, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("settings", "announced", "listed", "devices"),
    [
        ({}, "", 4, ["1", "3"]),
        ({}, "", 2, ["0", "1"]),
        ({}, "0,1,2,3", 4, ["1", "3"]),
        ({}, "0", 2, ["0", "1"]),
        ({}, "3,1", 4, ["3", "1"]),
        ({"device_property": "index"}, "5,6", 4, ["5", "6"]),
        ({"device_property": "index", "gpu_devices": "isolated"}, "", 4, ["0", "1"]),
        ({}, "GPU-a,GPU-b,GPU-c", 2, ["GPU-a", "GPU-b"]),
        ({"gpu_devices": "property"}, "0,1,2,3", 2, ["1", "3"]),
        ({"gpu_devices": "isolated"}, "5,6", 4, ["0", "1"]),
        ({"device_property": "minor"}, "", 4, ["0", "2"]),
    ],
)
def test_how_a_job_learns_its_gpus(node, monkeypatch, settings, announced, listed, devices):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", announced)
    assert node(settings, listed=listed).reserve(None) == devices


@pytest.mark.parametrize(
    ("settings", "gpus", "words"),
    [
        ({}, 3, "2 of 3 GPUs according to the property gpudevice"),
        ({"device_property": "index"}, 1, "0 of 1 GPUs according to the property index"),
        ({"gpu_devices": "environment"}, 1, "0 of 1 GPUs according to CUDA_VISIBLE_DEVICES"),
    ],
)
def test_a_job_that_cannot_tell_its_gpus_does_not_start(node, settings, gpus, words):
    with pytest.raises(NotStarted, match=words):
        node(settings, gpus=gpus).reserve(None)


@pytest.mark.parametrize(
    ("age", "on_timeout", "outcome"),
    [(600, "fail", "preempted"), (3400, "fail", "timeout"), (3400, "done", "preempted")],
)
def test_oars_warning_is_a_timeout_only_near_the_walltime(node, age, on_timeout, outcome):
    job = node(age=age, on_timeout=on_timeout)
    assert job.stop_request() is None
    assert job.seconds_left() == pytest.approx(3585 - age, abs=5)
    signal.raise_signal(oar.CHECKPOINT_SIGNAL)
    assert job.stop_request() == outcome


def test_a_walltime_cut_by_the_site_does_not_shorten_a_time_budget(node):
    job = node(age=1750, walltime=1800, on_timeout="done")
    assert (job.seconds_left(), job.stop_request()) == (math.inf, "preempted")


def test_a_time_budget_whose_walltime_is_cut_to_near_its_grace_does_not_start(node):
    cut = {"walltime": 7200, "time": 86400, "grace": 1800, "gpus": 0}
    assert node(**cut).reserve(None) == []
    with pytest.raises(NotStarted, match=r"walltime to 2h.*grace of 30m"):
        node(**cut, on_timeout="done").reserve(None)


def test_oar_is_asked_to_resubmit_unless_the_request_must_change(node, tmp_path):
    (tmp_path / ".expgrid").mkdir()
    controller = Lease(f"{tmp_path}/.expgrid")
    assert controller.take_from(controller.holder())  # so that a young job need not idle
    record = {"mem": 600, "history": [{"mem": 300}]}
    assert node().request_next_attempt(record, was_preempted=False) == 99
    assert (
        node({"properties": "memnode >= {mem}"}).request_next_attempt(record, was_preempted=False)
        == 1
    )
