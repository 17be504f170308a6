"""What expgrid doctor finds, here and under a scheduler of a few lines of shell."""

import re
import sys
from pathlib import Path

import pytest

from expgrid.backends.custom import backend as custom
from harness.gpus import StandInGpus

GRID = """
experiments: {a: {}}
stages:
  train: {command: "{python} train.py", resources: {gpus: 1, time: 3h}}
"""
START = "setsid sh -c 'sleep %s; CUDA_VISIBLE_DEVICES=1 \"$0\"' {script} >/dev/null 2>&1 & echo 7"
QUEUE = "echo 8 queued {name} >> queue; echo 8"


@pytest.fixture
def doctor(project, monkeypatch):
    def run(*words, code, **site):
        project.site(poll="0.2s", **site)
        outcome = project.expgrid("doctor", *words, code=code)
        assert not (project.root / "results").exists()
        return re.sub(r"\s+", " ", outcome.text)

    project.grid(GRID)
    project.write("queue", "")
    run.gpus = StandInGpus(project, 2)
    for name in ("CUDA_VISIBLE_DEVICES", "SNAKEMAKE_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    for name in ("PATH", "EXPGRID_CLAIMS"):
        monkeypatch.setenv(name, project.env[name])
    monkeypatch.setattr(custom, "_LISTED_WITHIN_SECONDS", 0)
    return run


def scheduler(submit):
    """It lists only the jobs that never start."""
    commands = {"status": "cat queue", "cancel": "echo {ids} > deleted; : > queue"}
    return {"submit": f": {{script}} {{name}} {{gpus}} {{time}}; {submit}", **commands}


def test_it_names_the_gpu_that_the_command_gets(doctor):
    doctor.gpus.occupy(0)
    said = doctor(code=0)
    assert re.search(r"ok GPUs 1 on \S+: Tesla V100-SXM2", said)
    assert f"ok python {{python}} is {sys.executable} (3." in said


@pytest.mark.parametrize(
    ("site", "finding", "key"),
    [
        ({"setup": "exit 0"}, "setup ends the task early, with exit status 0", "setup"),
        ({"wrapper": "no-such-wrapper"}, "wrapper ends .* exit status 127", "wrapper"),
        ({"wrapper": "env -i"}, "wrapper drops the environment", "wrapper"),
        ({"wrapper": "sh -c '\"$@\"; exit 5' sh"}, "wrapper turns the command's succ", "wrapper"),
        ({"wrapper": "env PATH=/usr/bin:/bin"}, "GPUs nvidia-smi works only outside", "wrapper"),
        ({"setup": "export CUDA_VISIBLE_DEVICES=1"}, 'GPUs setup changes .* "0" to "1"', "setup"),
        ({"python": "/no/python"}, "python {python} is /no/python, which is not there", "python"),
    ],
)
def test_a_failure_names_its_setting(doctor, site, finding, key):
    said = doctor(code=1, **site)
    assert re.search(rf"FAILED {finding}.*?config/sites.yaml:\d+: default\.{key}\b", said)


def test_a_request_that_a_launch_would_refuse_does_not_keep_the_others_from_being_tried(
    project, doctor
):
    project.grid(GRID.replace("gpus: 1", "gpus: 3") + "  eval: {command: 'true'}")
    said = doctor(code=1)
    assert re.search(r"FAILED request config/config.yaml:4: stages.train.resources.gpus", said)
    assert "ok GPUs none, as asked" in said


def test_tasks_that_differ_only_in_time_are_tried_once_with_the_longest(project, doctor):
    project.grid(GRID + "  eval: {command: 'true', resources: {gpus: 1, time: 9h}}")
    said = doctor("--profile=custom", code=1, custom=scheduler("echo {time} >> asked; exit 1"))
    assert "train, eval (2 tasks): 1 GPU, 1 CPU, 9h FAILED request" in said
    assert "default.custom.submit" in said
    assert (project.root / "asked").read_text() == "9:00:00\n"


def test_a_job_that_stays_queued_is_reported_and_deleted(project, doctor):
    said = doctor("--profile=custom", "--wait=1s", code=3, custom=scheduler(QUEUE))
    assert "unknown request accepted, but still queued after" in said
    assert set((project.root / "deleted").read_text().split()) == {"8"}


def test_a_short_job_answers_for_a_long_one_that_waits(project, doctor):
    submit = f"if [ {{minutes}} = 5 ]; then {START % 0}; else {QUEUE}; fi"
    said = doctor("--profile=custom", "--wait=3s", code=0, custom=scheduler(submit))
    assert "the rest was tried with a time of 5m ok setup" in said
    assert (project.root / "deleted").read_text() == "8\n"


def test_a_late_record_names_file_delay_and_a_far_clock_is_measured(project, doctor):
    """To the doctor, a job that runs after it has left the queue is one whose files are late."""
    project.write("bin/date", "#!/bin/sh\nexec /bin/date -d '90 seconds' \"$@\"\n").chmod(0o755)
    env = {"PATH": f"{project.root}/bin:{project.env['PATH']}"}
    said = doctor("--profile=custom", code=1, custom=scheduler(START % 2), file_delay="1s", env=env)
    assert re.search(
        r"FAILED files its record showed \d+s after .*default.file_delay from 1s", said
    )
    ahead, error = re.search(r"is 1m(\d+)s ahead of ours, give or take (\d+)s", said).groups()
    assert abs(int(ahead) - 30) <= int(error)


def test_a_gpu_number_that_the_node_does_not_have_is_a_failure(doctor):
    submit = (START % 0).replace("DEVICES=1", "DEVICES=3")
    said = doctor("--profile=custom", code=1, custom=scheduler(submit))
    assert 'FAILED GPUs 0 of 1: CUDA_VISIBLE_DEVICES is "3", but nvidia-smi lists 0,1' in said
    assert "gpu_variables" in said


def test_a_card_with_less_than_gpu_mem_is_a_failure(project, doctor):
    project.edit("gpus: 1", "gpus: 1, gpu_mem: 40G")
    said = doctor("--profile=custom", code=1, custom=scheduler(START % 0))
    assert re.search(r"less memory than gpu_mem name .*: stages.train.resources.gpu_type", said)


def test_a_node_without_our_python_is_told_from_one_without_the_project(doctor, monkeypatch):
    said = doctor(
        "--profile=custom", "--wait=1s", code=1, custom=scheduler("echo 7"), file_delay="1s"
    )
    assert re.search(r"FAILED project accepted, but no record has shown .*the nodes must see", said)
    missing = str(Path(sys.executable).with_name("not-on-the-node"))
    monkeypatch.setattr(sys, "executable", missing)
    monkeypatch.setattr("expgrid.runner.command_line.COMMAND", (missing,))
    said = doctor("--profile=custom", code=1, custom=scheduler(START % 0))
    assert f"FAILED python the node cannot run {missing}" in said


def test_a_profile_may_choose_the_site(project, doctor):
    project.write("mine/config.yaml", "executor: local\nconfig: [site=elsewhere]\n")
    assert 'no site named "elsewhere"' in doctor("--profile=mine", code=1)


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("--profile=slrum", "--profile slrum: cannot be read"),
        ("--profile=stock", "Snakemake itself submits the jobs of the executor slurm"),
        ("--wait=soon", '--wait: "soon" is not a clear duration'),
    ],
)
def test_bad_options_are_refused(project, doctor, word, message):
    project.write("stock/config.yaml", "executor: slurm\n")
    assert message in doctor(word, code=1)
