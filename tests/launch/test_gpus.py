"""Promise 6 on this machine. Only nvidia-smi is a stand-in."""

import json
from collections import Counter

from harness import wait_for
from harness.gpus import StandInGpus
from harness.project import Project


def grid(**requests):
    experiments = ", ".join(f"{name}: " for name in requests)
    overrides = ", ".join(
        f"{{when: {{experiment: {name}}}, resources: {{train: {{{request}}}}}}}"
        for name, request in requests.items()
    )
    return f"""
        experiments: {{{experiments}}}
        overrides: [{overrides}]
        stages:
          train:
            command: TRACE; test "{{gpu_ids}}" = "$CUDA_VISIBLE_DEVICES"; hold
    """


def spans_by_device(*projects):
    spans = {}
    for project in projects:
        for task in project.status():
            (attempt,) = project.record(task)["history"]
            for device in attempt["gpus"]:
                spans.setdefault(device, []).append((attempt["started"], attempt["ended"], task))
    return spans


def company(spans):
    """For each task's start on one device, the tasks that were then on it."""
    return [{task for begin, end, task in spans if begin <= at < end} for at, _, _ in spans]


def test_two_projects_never_share_a_card_that_looks_idle(project):
    other = Project(project.root.with_name("other"), project.backend)
    try:
        for each, names in ((project, "abc"), (other, "def")):
            StandInGpus(each, 2)
            each.grid(grid(**dict.fromkeys(names, "gpus: 1, time: 2h")))
        first = project.start()
        wait_for(lambda: len(project.starts()) == 2)
        second = other.start()
        second.wait_for_text("waiting for 1 GPU: GPU 0 is taken by train/")
        project.release()
        other.release()
        assert "GPU-hours: at most 6." in first.finish()
        second.finish()
        spans = spans_by_device(project, other)
        assert set(spans) == {"0", "1"}
        assert all(len(tasks) == 1 for device in spans.values() for tasks in company(device))
    finally:
        other.close()


def test_allowed_cards_are_shared_by_declared_memory_and_too_much_is_refused(project):
    StandInGpus(project, 4, total=16384)
    project.site(local={"gpus": [2, 3]})
    halves = dict.fromkeys(["h1", "h2", "h3", "h4"], "gpus: 1, gpu_mem: 8G")
    project.grid(grid(both="gpus: 2, gpu_type: v100", three="gpus: 3", **halves))
    refusal = project.snakemake(code=1).err
    assert "config.yaml:3: overrides[1].resources.train.gpus: train/three.0 asks for 3" in refusal
    assert not (project.root / "results/store").exists()

    project.release("both.0")
    launch = project.start("--config", "select=both*,h*")
    project.wait_until_holding(*(f"{name}.0" for name in halves))
    project.release()
    launch.finish()
    devices = project.devices()
    assert devices.pop("both.0") == "2,3"
    assert Counter(devices.values()) == {"2": 2, "3": 2}

    project.snakemake("--config", "cpu=true")
    assert project.devices()["three.0"] == ""
    groups = [tasks for spans in spans_by_device(project).values() for tasks in company(spans)]
    assert {len(tasks) for tasks in groups if "train/both.0" in tasks} == {1}


def test_a_colleagues_card_is_left_alone_and_the_wait_survives_the_controller(project):
    gpus = StandInGpus(project, 2)
    gpus.occupy(0, 1)
    project.grid(grid(a="gpus: 1"))
    project.release()
    first = project.start()
    first.wait_for_text("GPU 0 is used by process 1 (python a, b)")
    first.kill()
    assert (project.states(), project.starts()) == ({"train/a.0": "queued"}, [])

    second = project.start()
    second.wait_for_text("1 adopted")
    gpus.occupy(0)
    second.finish()
    assert (project.starts(), project.devices()) == (["a.0"], {"a.0": "1"})


def test_a_team_takes_its_cards_together_and_one_too_large_is_refused(project):
    StandInGpus(project, 2)
    project.grid("""
        experiments: {a: {params: {n: 1}}, b: {params: {n: 2}}}
        stages:
          train:
            command: TRACE; echo {n}; until [ -e {dir}/seen ]; do sleep 0.1; done
            resources: {gpus: 1}
          agents:
            during: train
            copies: 2
            command: TRACE_eval; touch {train}/seen
            resources: {gpus: 1}
    """)
    assert "can never fit on this machine at once" in project.snakemake(code=1).err
    project.edit("copies: 2", "copies: 1")
    project.snakemake()
    devices = project.devices()
    assert (
        {devices["a.0"], devices["eval:a.0.0"]}
        == {devices["b.0"], devices["eval:b.0.0"]}
        == {"0", "1"}
    )


def test_a_teams_claims_tell_its_processes_and_its_time_limit(project):
    gpus = StandInGpus(project, 1)
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; echo $$ > trace/pid; hold
            resources: {gpus: 1, time: 2h}
          agents: {during: train, command: "true"}
    """)
    project.start()
    project.wait_until_holding("a.0")
    pid = (project.root / "trace/pid").read_text().strip()
    (gpus.folder / "processes").write_text(f"GPU-0abc, {pid}, 900, python\n")
    (row,) = json.loads(project.run("expgrid", "gpus", "--json").out)
    assert row["processes"][0]["task"] == "train/a.0"
    assert 7000 < row["seconds_left"] <= 7200
