"""The custom back end against stand-in commands.

The PBS and LSF answers are made up, in the forms that their manuals describe.
"""

import os
import subprocess
import time

import pytest

from expgrid.backends import commands
from expgrid.backends.answers import Refused, TryLater, Unreachable
from expgrid.backends.custom.backend import CustomBackend
from expgrid.backends.custom.node import CustomNode
from expgrid.backends.custom.settings import CustomSettings
from expgrid.backends.requests import Allocation
from expgrid.control import preflight
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.runner.command import NotStarted
from expgrid.sites.load import choose_site
from expgrid.store import files
from expgrid.store.execution import Execution
from expgrid.store.team import Member
from harness.gpus import StandInGpus

STAND_IN = """#!/bin/sh
printf '%s\\t' "$@" >>"$0.calls"; echo >>"$0.calls"
cat "$0.out"; cat "$0.err" >&2; exit $(cat "$0.status")
"""
OWN = {"submit": "put {name} {script}", "status": "list | sort", "cancel": "drop {ids}"}
RESOURCES = {"gpus": 2, "cpus": 4, "mem": 1001, "time": 5401}
PBS_JOBS = """Job Id: 7.server
    Job_Name = train.a.0.token1
    job_state = R
    comment = Job run at Mon Jan 05 at 10:00 on (node1:ncpus=1)

Job Id: 8.server
    Job_Name = train.a.0.token2
    job_state = Q
    comment = Not Running: Insufficient amount of resource: ngpus

Job Id: 9.server
    Job_Name = train.a.0.token3
    job_state = H
    comment = job held, too many failed attempts to run
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.backend, self._count = folder, CustomBackend(), 0
        for name in ("put", "list", "drop", "qsub", "qstat", "qselect", "bsub", "bjobs"):
            self.says(name, "")

    def says(self, name, out, status=0, error=""):
        parts = {"": STAND_IN, ".out": out, ".err": error, ".status": str(status)}
        for suffix, text in parts.items():
            (self.folder / f"{name}{suffix}").write_text(text)
        (self.folder / name).chmod(0o755)

    def calls(self, name):
        path = self.folder / f"{name}.calls"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.split("\t")[:-1] for line in lines]

    def allocation(self, custom=OWN, results="results", **changes):
        self._count += 1
        token = f"token{self._count}"
        (folder := self.folder / results / "store/train" / token).mkdir(parents=True)
        task = {
            "label": "train/a.0",
            "project": str(self.folder),
            "settings": CustomSettings(**custom).over_preset(),
            "origins": {"submit": "sites.yaml:3"},
            **{"gpus": 0, "grace": 1},
            **dict.fromkeys(("gpu_type", "gpu_mem", "cpus", "mem", "time")),
            **changes,
        }
        files.write_json(f"{folder}/task.json", task)
        return Allocation(token, [[Member(Execution(str(folder)), task, task["mem"])]])

    def submitted(self, custom=OWN, job_id="7", age=600):
        allocation = self.allocation(custom)
        submission = {"token": allocation.token, "id": job_id, "time": time.time() - age}
        allocation.execution.save_submission(submission)
        return allocation.execution, submission

    def query(self, *submitted):
        return list(self.backend.query(submitted).values())


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return Cluster(tmp_path)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("scheduler: sge", "gridengine"),
        ("submit: put {name} {scirpt}", 'unknown placeholder "{scirpt}"; did you mean "script"?'),
        ("submit: put {script}", "has no {name}"),
        ("cancel: drop {id}", 'did you mean "ids"?'),
        ("options: -l m={memory}", 'did you mean "mem"?'),
        ("requests: {gpu: -g}", 'unknown key "gpu"; did you mean "gpus"?'),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(tmp_path, setting, message):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/sites.yaml").write_text(f"default:\n  custom:\n    {setting}\n")
    with pytest.raises(UserError, match=r"^config/sites\.yaml:3: default\.custom\.") as error:
        choose_site(tmp_path)
    assert message in str(error.value)


@pytest.mark.parametrize(
    ("custom", "resources", "is_refused", "message"),
    [
        ({}, "", True, "needs a scheduler (gridengine, pbs, lsf), or your own commands for submit"),
        ({"scheduler": "lsf"}, "", True, "scheduler: bjobs is not on PATH"),
        (OWN | {"options": "-q a"}, "", True, "submit: has no {options}"),
        (OWN, "gpus: 1", True, "gpus: submit does not pass gpus on; put {gpus} in it"),
        (
            OWN | {"submit": None, "scheduler": "pbs"},
            "gpus: 1, gpu_type: a",
            True,
            "under requests",
        ),
        (OWN, "mem: 1G", False, "mem: submit does not pass mem on"),
    ],
)
def test_what_cannot_be_passed_on_is_refused_or_warned_of(
    project, monkeypatch, custom, resources, is_refused, message
):
    project.site(custom=custom | {"status": "true"} if "status" in custom else custom)
    project.grid(f"""
        experiments: {{a: {{}}}}
        stages:
          train: {{command: TRACE, resources: {{{resources}}}}}
    """)
    monkeypatch.chdir(project.root)
    dry_run = Invocation("custom", is_dry_run=True, prints_commands=True)
    agenda = Agenda(Project(Source.find(None), Options()), dry_run)
    lines = [*preflight.validate(agenda, agenda.wanted), *preflight.preview(agenda, agenda.wanted)]
    (warning,) = (line for line in lines if message in line)
    assert ("would be refused" in warning) == is_refused


@pytest.mark.parametrize(
    ("scheduler", "answer", "job_id", "options"),
    [
        ("gridengine", "7\n", "7", "-l gpu=2 -pe smp 4 -l mem_free=251M -l h_rt=1:30:01"),
        ("pbs", "7.pbs-1\n", "7.pbs-1", "-l ngpus=2 -l ncpus=4 -l mem=1001mb -l walltime=1:30:01"),
        (
            "lsf",
            "Charging account 12.\nJob <7> is submitted to queue <gpu24>.\n",
            "7",
            "-gpu num=2:j_exclusive=yes -n 4 -R span[hosts=1] "
            "-R rusage[mem=1001MB] -M 1001MB -W 91",
        ),
    ],
)
def test_a_scheduler_is_asked_for_just_what_is_set(cluster, scheduler, answer, job_id, options):
    program = "bsub" if scheduler == "lsf" else "qsub"
    cluster.says(program, answer)
    custom = {"scheduler": scheduler, "options": "-q long"}
    assert cluster.backend.submit(cluster.allocation(custom, **RESOURCES)) == job_id
    cluster.backend.submit(cluster.allocation(custom))
    asked, bare = map(" ".join, cluster.calls(program))
    assert f"/scheduler.log {options} -q long" in asked
    assert "/scheduler.log -q long" in bare


def test_values_stay_text_wherever_they_stand(cluster):
    cluster.says("put", "7")
    nasty = 'it\'s "a" $(touch pwned) `b` *'
    submit = "put {name} {script} {log} {mem} \"<{gpu_type}>\" '<{gpu_type}>' {{name}}"
    allocation = cluster.allocation(OWN | {"submit": submit}, nasty, gpus=1, gpu_type=nasty)
    cluster.backend.submit(allocation)
    script = allocation.execution.file("job.token1.sh")
    assert cluster.calls("put") == [
        ["train.a.0.token1", script, "/dev/null", "", f"<{nasty}>", f"<{nasty}>", "{name}"]
    ]
    subprocess.run([script], cwd=cluster.folder, check=False)
    assert (cluster.folder / nasty / "store/train/token1/runner.log").exists()
    assert not (cluster.folder / "pwned").exists()


@pytest.mark.parametrize(
    ("status", "words", "verdict"),
    [
        (1, "qsub: Unknown queue", Refused),
        (1, "qsub: cannot connect to server pbs (errno=15010)", Unreachable),
        (38, "qsub: would exceed queue generic's per-user limit", TryLater),
        (75, "closed for the night", TryLater),
    ],
)
def test_a_failed_submission_is_refused_only_by_a_working_scheduler(
    cluster, status, words, verdict
):
    cluster.says("put", "", status, words)
    with pytest.raises(verdict) as error:
        cluster.backend.submit(cluster.allocation())
    assert words in str(error.value)

    cluster.says("list", "8 queued train.a.0.token2")
    assert cluster.backend.submit(cluster.allocation()) == "8"
    cluster.says("list", "", 1)
    with pytest.raises(Unreachable):
        cluster.backend.submit(cluster.allocation())


def test_a_submit_command_that_does_nothing_is_not_tried_for_ever(cluster):
    with pytest.raises(Refused, match=r"printed no job id.*see sites\.yaml:3"):
        cluster.backend.submit(cluster.allocation())


def test_a_job_that_was_given_up_cannot_start_with_its_successors_token(cluster):
    cluster.says("put", "7")
    first = cluster.allocation()
    cluster.backend.submit(first)
    cluster.backend.submit(first._replace(token="next"))
    assert [os.path.exists(script) for _, script in cluster.calls("put")] == [False, True]


def test_one_call_finds_jobs_by_token_and_a_reused_id_is_not_cancelled(cluster):
    cluster.says("list", "5 running train.a.0.token1\n7 running my own job\n9 queued x.token4\n")
    submitted = [
        cluster.submitted(job_id=None),
        cluster.submitted(job_id="7"),
        cluster.submitted(job_id="7", age=1),
        cluster.submitted(job_id="9"),
    ]
    statuses = cluster.query(*submitted)
    assert [s[:2] for s in statuses] == [
        ("running", "5"),
        ("ended", "7"),
        ("queued", "7"),  # too new to be missed
        ("queued", "9"),
    ]
    assert len(cluster.calls("list")) == 1
    cluster.backend.cancel([(e, s) for (e, _), s in zip(submitted, statuses, strict=True)])
    assert cluster.calls("drop") == [["5", "9"]]


@pytest.mark.parametrize(
    ("scheduler", "program", "out", "status", "error"),
    [
        (None, "list", "", 1, ""),  # behind a pipe
        (None, "list", "", 0, "no route to host"),
        (None, "list", "503 Service Unavailable", 0, ""),
        (None, "list", "7 running", 0, ""),
        ("gridengine", "qstat", "", 0, ""),
        ("gridengine", "qstat", "<job_info><queue_info>", 0, ""),
        ("gridengine", "qstat", "<error>no master</error>", 0, ""),
        ("pbs", "qselect", "", 1, "cannot connect to server"),
        ("pbs", "qstat", "Server is busy", 0, ""),
        ("pbs", "qstat", "Job Id: 7.server\n    Job_Na", 0, ""),
        ("lsf", "bjobs", "LSF is down. Please wait", 0, ""),
        ("lsf", "bjobs", "", 255, "batch system daemon not responding"),
    ],
)
def test_a_failed_or_garbled_status_is_silence(cluster, scheduler, program, out, status, error):
    cluster.says("qselect", "7.server")
    cluster.says(program, out, status, error)
    with pytest.raises(Unreachable, match="status"):
        cluster.query(cluster.submitted({"scheduler": scheduler} if scheduler else OWN))


def test_a_command_that_hangs_is_silence(cluster, monkeypatch):
    monkeypatch.setattr(commands, "_TIMEOUT_SECONDS", 0.2)
    custom = OWN | {"status": "sleep 9", "submit": "exec sleep 9 || put {name} {script}"}
    with pytest.raises(Unreachable, match=r"status failed: .* does not answer"):
        cluster.query(cluster.submitted(custom))
    with pytest.raises(Unreachable, match=r"submit failed: .* does not answer"):
        cluster.backend.submit(cluster.allocation(custom))


def test_pbs_states(cluster):
    submitted = [cluster.submitted({"scheduler": "pbs"}) for _ in range(3)]
    assert [status.state for status in cluster.query(*submitted)] == ["ended"] * 3
    assert cluster.calls("qstat") == []  # with no ids, it would list everybody's jobs

    cluster.says("qselect", "7.server\n8.server\n9.server\n")
    cluster.says("qstat", PBS_JOBS)
    running, queued, stuck = cluster.query(*submitted)
    assert (running[:2], queued[:2]) == (("running", "7.server"), ("queued", "8.server"))
    assert "Insufficient amount" in queued.detail
    assert (stuck.state, stuck.outcome) == ("ended", "submit")


def test_lsf_states(cluster):
    submitted = [cluster.submitted({"scheduler": "lsf"}) for _ in range(2)]
    cluster.says("bjobs", "7 UNKWN train.a.0.token1\n8 PEND train.a.0.token2\n9 RUN sleep 60\n")
    assert [status.state for status in cluster.query(*submitted)] == ["running", "queued"]
    cluster.says("bjobs", "", 255, "No unfinished job found\n")
    assert [status.state for status in cluster.query(*submitted)] == ["ended", "ended"]


def node(cluster, custom=OWN, **changes):
    allocation = cluster.allocation(custom, **changes)
    return CustomNode(allocation.execution, allocation.task)


def test_gpus_are_those_that_the_scheduler_names_and_are_never_guessed(
    cluster, project, monkeypatch
):
    StandInGpus(project, 2)
    monkeypatch.setenv("PATH", project.env["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert node(cluster, gpus=2).reserve(None) == ["0", "1"]
    with pytest.raises(NotStarted, match="0 of 1 GPUs"):
        node(cluster, gpus=1).reserve(None)
    assert node(cluster, OWN | {"gpu_variables": []}, gpus=1).reserve(None) == []

    monkeypatch.setenv("SGE_HGR_gpu", "gpu2 gpu3")
    assert node(cluster, gpus=2).reserve(None) == ["2", "3"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-1a,GPU-2b")
    assert node(cluster, gpus=2).reserve(None) == ["GPU-1a", "GPU-2b"]


def test_an_attempt_ends_before_the_walltime(cluster):
    assert 3500 < node(cluster, time=3600).seconds_left() <= 3570
