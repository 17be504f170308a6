"""What expgrid doctor learns from Slurm itself."""

import re

import pytest

from clusters.slurm.lab import jobs

pytestmark = pytest.mark.xdist_group("gpus")


def test_refusals_gpus_and_requeueing(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          sound: {command: "true", resources: {nodes: 2, gpus: 1, time: 3h}}
          qos: {command: "true"}
          model: {command: "true", resources: {gpus: 1, gpu_type: h100}}
          limit: {command: "true", resources: {time: 1h}}
          requeue: {command: "true", slices: 2, resources: {time: 1h}}
    """)
    slurm = {"qos": {"qos": "none"}, "limit": {"partition": "short"}}
    slurm["requeue"] = {"extra": "--no-requeue"}
    project.site(stages={stage: {"slurm": settings} for stage, settings in slurm.items()})
    said = project.expgrid("doctor", "--profile=slurm", code=1).out
    found = {text.split()[0]: text for text in said.split("\n\n")}
    assert re.findall(r"ok +GPUs +\d on (n\d)", found["sound"]) == ["n1", "n2"]
    assert re.search(r"ok +requeue +allowed", found["sound"])
    assert "FAILED" not in found["sound"]
    assert re.search(r"FAILED +request .*default.stages.qos.slurm.qos", found["qos"])
    assert re.search(r"FAILED +request .*\n.* gives out GPUs, see .*gpu_option", found["model"])
    assert re.search(r"FAILED +request .*stages.limit.resources.time", found["limit"])
    assert re.search(r"FAILED +requeue +refused(.*\n)+.*slurm.requeue to false", found["requeue"])
    assert jobs(project, "pending,running") == []
    assert not (project.root / "results").exists()
