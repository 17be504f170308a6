"""expgrid doctor, on every back end."""

import re
import signal
import subprocess

from harness import wait_for

GRID = """
experiments: {a: {}, b: {}}
stages:
  prepare: {command: TRACE_prepare}
  train: {command: "TRACE; {python} -V", resources: {time: 10m}, slices: 2}
  eval: {command: TRACE_eval}
"""


def doctor(project):
    flags = project.backend.flags
    return ["expgrid", "doctor", "--wait=2m", *(flags if "--profile" in flags else ())]


def assert_nothing_is_left(project):
    assert not (project.root / "results").exists()
    assert project.starts() == []
    if project.backend.name != "local":
        wait_for(lambda: project.backend.live_jobs(project) == 0, "its jobs to go", timeout=20)


def test_each_kind_is_tried_once_and_a_failure_names_its_setting(project):
    project.grid(GRID)
    broken = {"eval": {"setup": "modul load"}}
    project.site(setup="export A=1", wrapper="env B=2", stages=broken, file_delay="1m")
    _, prepare, train, evaluate, summary = re.split(
        r"^\n", project.run(*doctor(project), code=1).out, flags=re.MULTILINE
    )
    assert prepare.startswith("prepare (2 tasks): 1 CPU")
    for kind in (prepare, train):
        subjects = re.findall(r"^  ok +(\w+)", kind, re.MULTILINE)
        shared = ["files", "clock", "requeue"] if project.backend.name != "local" else []
        assert subjects == ["request", "setup", "wrapper", "project", "python", "GPUs", *shared]
    assert re.search(r"FAILED +setup +ends the task early, with exit status 127", evaluate)
    assert re.search(r"modul: (command )?not found\n +mend config/sites.yaml:\d+: ", evaluate)
    assert "default.stages.eval.setup" in evaluate
    assert summary == "1 failure.\n"
    assert_nothing_is_left(project)


def test_ctrl_c_removes_its_jobs_and_files(project):
    project.grid(GRID)
    project.site(setup="while :; do echo 1 >> trace/pulse.setup; sleep 0.1; done")
    with subprocess.Popen([*doctor(project), "train"], **project._how()) as process:
        try:
            project.wait_until_holding("setup")
        finally:
            process.send_signal(signal.SIGINT)
        assert process.wait(timeout=90) == 130
    pulses = project.pulses("setup")
    assert_nothing_is_left(project)
    project.expgrid("status")
    assert project.pulses("setup") == pulses
