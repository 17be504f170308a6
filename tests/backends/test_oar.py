"""The OAR back end against stand-in commands that print sample answers.

The OAR 2.5 samples are cut from a real cluster's. The OAR 3 ones follow its source code.
"""

import json
import os
import subprocess
import time

import pytest

from expgrid.backends.answers import Refused, TryLater, Unreachable
from expgrid.backends.environment import write_environment
from expgrid.backends.oar.backend import OarBackend
from expgrid.backends.oar.oarstat import user_name
from expgrid.backends.oar.settings import OarSettings
from expgrid.backends.requests import Allocation
from expgrid.errors import UserError
from expgrid.sites.load import choose_site
from expgrid.store.execution import Execution
from expgrid.store.record_schema import FIELDS_OF_EVERY_RECORD
from expgrid.store.team import Member

STAND_IN = """#!/bin/sh
case $1 in --version | --events) answer=$0$1 ;; *) answer=$0 ;; esac
[ ! -e "$0$1$3.sh" ] || answer=$0$1$3
printf '%s\\t' "$@" >>"$answer.calls"; echo >>"$answer.calls"
. "$answer.sh"
"""


class Cluster:
    def __init__(self, folder):
        self.folder, self.backend, self._orders = folder, OarBackend(), 0
        self.says("oarsub--version", "OAR version : 2.5.9 (Canicule)")
        self.says("oarsub", "[ADMISSION RULE] Your last job was 7\nOAR_JOB_ID=41")
        self.says("oarstat", "")
        self.says("oarstat--events", "")

    def says(self, name, answer, status=0, error=""):
        text = answer if isinstance(answer, str) else json.dumps(answer)
        script = f"cat <<'END'\n{text}\nEND\ncat >&2 <<'END'\n{error}\nEND\nexit {status}\n"
        (self.folder / f"{name}.sh").write_text(script)
        (command := self.folder / name.partition("--")[0]).write_text(STAND_IN)
        command.chmod(0o755)

    def calls(self, name):
        path = self.folder / f"{name}.calls"
        lines = path.read_text().splitlines() if path.exists() else []
        return [line.split("\t")[:-1] for line in lines]

    def order(self, oar=None, **changes):
        self._orders += 1
        token = f"token{self._orders}"
        (folder := self.folder / "results/store/train" / token).mkdir(parents=True)
        task = {
            "label": "train/a.0",
            "settings": OarSettings(**oar or {}).model_dump() | {"poll": 10},
            "origins": {"time": "grid.yaml:5"},
            "on_timeout": "fail",
            **{"gpus": 0, "grace": 10, "slices": 1, "retries": 0},
            **dict.fromkeys(("gpu_type", "gpu_mem", "cpus", "mem", "time")),
            **changes,
        }
        execution = Execution(str(folder))
        execution.save_submission({"token": token, "id": None, "time": time.time()})
        return Allocation(token, [[Member(execution, task, task["mem"])]])

    def submit(self, oar=None, **changes):
        """The options that oarsub is given."""
        self.backend.submit(self.order(oar, **changes))
        return self.calls("oarsub")[-1][:-1]

    def status(self, job_id="41"):
        execution = Execution(str(self.folder / "results/store/train/x"))
        submission = {"token": "abc123", "id": job_id, "time": time.time()}
        return self.backend.query([(execution, submission)])[execution.key]


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return Cluster(tmp_path)


def job_2(state, *events, **fields):
    return {
        "state": state,
        "owner": user_name(),
        "queue": "default",
        "command": "exec bash '/my project/environment.sh' python -m expgrid.runner /x abc123",
        "assigned_network_address": [] if state == "Waiting" else ["gpu1"],
        "assigned_resources": [],
        "scheduledStart": None,
        "exit_code": None,
        "message": "R=1,W=1:0:0,J=B (Karma=0.000,quota_ok)",
        "events": [dict(zip(("type", "description"), e.split(": "), strict=False)) for e in events],
        **fields,
    }


def job_3(state, **fields):
    command = "exec bash /x/environment.sh python -m expgrid.runner /x abc123"
    row = {"state": state, "user": user_name(), "queue_name": "default", "command": command}
    return {**row, "stop_time": 0, "exit_code": None, "cpuset_name": "me_41", **fields}


BY_OAR = "FRAG_JOB_REQUEST: User oar requested to frag the job 41"
BY_USER = "FRAG_JOB_REQUEST: User ada requested to frag the job 41"


@pytest.mark.parametrize(
    ("row", "state", "outcome", "detail"),
    [
        (job_2("Waiting", scheduledStart=2**32), "queued", None, "in queue default, to start Feb"),
        (job_3("Hold", queue_name="long"), "queued", None, "Hold in queue long"),
        (job_3("Running"), "running", None, ""),
        (job_2("Finishing", BY_USER), "running", None, "Finishing"),
        (job_2("Migrating"), "running", None, "Migrating"),
        (job_2("Terminated", "RESUME_JOB", exit_code=768), "ended", None, "exit status 3"),
        (job_2("Terminated", exit_code="9"), "ended", None, "signal 9"),
        (job_2("Terminated", "CHECKPOINT", exit_code=25344), "ended", "preempted", "goes on"),
        (job_2("Error", BY_OAR, "WALLTIME"), "ended", "timeout", "walltime"),
        (job_2("Error", "BESTEFFORT_KILL", BY_OAR), "ended", "preempted", "evicted"),
        (job_2("Error", BY_OAR), "ended", "preempted", "by OAR itself"),
        (job_2("Error", BY_OAR, assigned_network_address=[]), "ended", None, "by OAR itself"),
        (job_2("Error", BY_USER), "ended", "cancelled", "User ada"),
        (job_2("Error", "WORKING_DIRECTORY: Cannot go into /x"), "ended", None, "Cannot go into"),
        (job_2("Error", message="Cannot find enough"), "ended", None, "Cannot find enough"),
    ],
)
def test_states_and_endings(cluster, row, state, outcome, detail):
    cluster.says("oarstat", {"41": row})
    status = cluster.status()
    assert (status.state, status.id, status.outcome) == (state, "41", outcome)
    assert detail in status.detail if detail else status.detail == ""
    assert len(cluster.calls("oarstat")) == 1
    assert cluster.calls("oarstat--events") == []


@pytest.mark.parametrize("job_id", ["9", None])
def test_the_newest_job_with_the_token_counts_whatever_id_was_written_down(cluster, job_id):
    wrapped = job_2("Waiting", command="site-wrapper 'exec bash /x abc123' --quiet")
    stranger = job_2("Running", command="sleep 1")
    cluster.says("oarstat", {"10": wrapped, "9": job_2("Error", "WALLTIME"), "11": stranger})
    assert cluster.status(job_id)[:2] == ("queued", "10")


def test_an_id_that_now_names_another_job_is_not_ours(cluster):
    cluster.says("oarstat", {"41": job_2("Running", command="sleep 1")})
    assert cluster.status()[:4] == ("ended", "41", "", "OAR no longer lists job 41")


@pytest.fixture
def oar_3(cluster):
    """Job 41, the second of a chain, has ended. Like any ended job, it is in no listing."""
    cluster.says("oarsub--version", "OAR version : 3.0.0.dev7")
    cluster.says("oarstat", "{}")
    cluster.says("oarstat--full--job=41", {"41": job_3("Error", array_id=40)})
    cluster.says("oarstat--state--array=40", {"40": "Terminated", "41": "Error"})
    return cluster


def test_oar_3_hides_a_resubmitted_job_which_is_followed_and_deleted_by_its_id(oar_3):
    oar_3.says("oarstat--state--array=40", {"40": "Terminated", "100": "Waiting", "41": "Error"})
    assert oar_3.status()[:4] == ("queued", "100", "", "Waiting in queue default")
    oar_3.says("oarstat--state--array=100", "", error="No job ids specified")
    oar_3.says("oarstat--state--job=100", {"100": "Waiting"})
    status = oar_3.status("100")
    assert status[:2] == ("queued", "100")
    oar_3.says("oardel", "")
    oar_3.backend.cancel([(oar_3.order().execution, status)])
    assert oar_3.calls("oardel") == [["100"]]


@pytest.mark.parametrize(("answer", "status"), [("Traceback", 1), ('{"error": "busy"}', 0)])
def test_a_job_has_not_ended_while_oar_3_cannot_say_whether_it_was_resubmitted(
    oar_3, answer, status
):
    oar_3.says("oarstat--state--array=40", answer, status)
    with pytest.raises(Unreachable, match="oarstat"):
        oar_3.status()


@pytest.mark.parametrize(("started_as", "outcome"), [("41", "preempted"), ("40", None)])
def test_under_oar_3_the_record_tells_that_a_deleted_job_had_a_node(oar_3, started_as, outcome):
    kind, description = BY_OAR.split(": ")
    oar_3.says("oarstat--events", {"41": [{"type": kind, "description": description}]})
    record = dict.fromkeys(FIELDS_OF_EVERY_RECORD) | {"format": 1, "state": "running"}
    record["history"] = [{"job_id": started_as, "host": "gpu1"}]
    (folder := oar_3.folder / "results/store/train/x").mkdir(parents=True)
    (folder / "record.json").write_text(json.dumps(record))
    status = oar_3.status()
    assert (status.state, status.outcome) == ("ended", outcome)


def test_oar_3_is_asked_for_the_events_of_jobs_that_it_no_longer_lists(oar_3):
    cluster = oar_3
    events = [{"date": "2024-01-01 10:00:00", "type": "WALLTIME", "description": "Elapsed"}]
    cluster.says("oarstat--events", {"41": events})
    assert cluster.status().outcome == "timeout"
    cluster.says("oarstat--events", "Traceback", status=1)
    assert cluster.status().state == "ended"


@pytest.mark.parametrize(
    ("answer", "status"),
    [
        ("", 25),
        ("", 0),
        ('{"41": {"state": "Runn', 0),
        ("Job id  S User", 0),
        ('{"41": {}}', 0),
        ('{"error": "overloaded"}', 0),
        ("[]", 0),
        ("null", 0),
    ],
)
def test_a_failed_or_garbled_oarstat_is_no_ending(cluster, answer, status):
    cluster.says("oarstat", answer, status)
    with pytest.raises(Unreachable, match="oarstat"):
        cluster.status()


@pytest.mark.parametrize(
    ("answer", "error", "status", "raised", "words"),
    [
        ("OAR_JOB_ID=-2", "[ADMISSION RULE] Walltime too big", 8, Refused, "big .see grid.yaml:5"),
        ("OAR_JOB_ID=", "You cannot have more than 50 waiting jobs", 8, TryLater, "more than 50"),
        ("", "sqlalchemy.exc.OperationalError: no route", 1, Unreachable, "no route"),
        ("Welcome", "", 0, Unreachable, "Welcome"),
    ],
)
def test_what_a_submission_without_an_id_means(cluster, answer, error, status, raised, words):
    cluster.says("oarsub", answer, status, error)
    with pytest.raises(raised, match=words):
        cluster.submit()


def test_a_job_that_got_an_id_counts_although_oarsub_failed(cluster):
    cluster.says("oarsub", "OAR_JOB_ID=7", 9, "[ERROR] Cannot connect to executor. Job is killed.")
    assert cluster.backend.submit(cluster.order()) == "7"


def test_names_suit_the_version_of_oar(cluster):
    assert "--name=train:" + "a_b" + "c" * 91 in cluster.submit(label="train/a=b" + "c" * 200)
    cluster.backend = OarBackend()
    cluster.says("oarsub--version", "OAR version : 3.0.0.dev7")
    assert "--name=train.a.0" in cluster.submit()


@pytest.mark.parametrize(
    ("oar", "task", "option"),
    [
        ({}, {"time": 331200}, "--resource=/nodes=1/core=1,walltime=92:00:00"),
        ({}, {"gpus": 2, "time": 3}, "--resource={gpu IS NOT NULL}/nodes=1/gpu=2,walltime=0:02:00"),
        ({"gpu_request": "{gpu>0}gpu={gpus}"}, {"gpus": 2}, "--resource={gpu>0}/nodes=1/gpu=2"),
        (
            {"gpu_request": "/host=1/gpu={gpus}/core={cpus_per_gpu}"},
            {"gpus": 2, "cpus": 7},
            "--resource=/host=1/gpu=2/core=4",
        ),
        (
            {"gpu_properties": ["model = {gpu_type}", "vram >= {gpu_mem}"], "properties": "a OR b"},
            {"gpus": 1, "gpu_type": "it's {gpus}"},
            "--property=(a OR b) AND (model = 'it''s {gpus}')",
        ),
        ({"gpu_properties": "gpu IS NOT NULL", "properties": "a"}, {}, "--property=a"),
        ({}, {"slices": 2}, "--type=idempotent"),
        ({}, {"grace": 119.5}, "--checkpoint=125"),
    ],
)
def test_requests(cluster, oar, task, option):
    assert option in cluster.submit(oar, **task)


def test_hosts_are_avoided_on_top_of_the_users_condition(cluster):
    cluster.backend.submit(cluster.order({"properties": "a OR b"})._replace(avoided=["n1", "n2"]))
    condition = "(a OR b) AND (network_address NOT IN ('n1', 'n2'))"
    assert f"--property={condition}" in cluster.calls("oarsub")[-1]


def test_the_quota_counts_other_projects_and_forgets_tasks_that_have_ended(cluster):
    def is_besteffort(seconds, **oar):
        return "--type=besteffort" in cluster.submit({"max_long_jobs": 2, **oar}, time=seconds)

    others = {"1": job_3("Running", queue_name="long"), "2": job_2("Waiting", queue="long")}
    others["2"]["owner"] = "colleague"
    cluster.says("oarstat", others)
    assert [is_besteffort(seconds) for seconds in (36001, 36000, 36001)] == [False, False, True]
    (cluster.folder / "results/store/train/token1/submission.json").unlink()
    assert [is_besteffort(36001), is_besteffort(36001)] == [False, True]
    assert not is_besteffort(36001, besteffort="never")
    assert is_besteffort(1, besteffort="always")
    assert len(cluster.calls("oarstat")) == 1


def test_a_quota_that_cannot_be_counted_means_waiting(cluster):
    cluster.says("oarstat", "", 25, "DB connection error, exiting.")
    with pytest.raises(TryLater, match="DB connection error"):
        cluster.submit({"max_long_jobs": 2}, time=40000)
    assert cluster.calls("oarsub") == []


@pytest.mark.parametrize("version", [2, 3])
def test_preferred_hosts_are_used_while_whole_gpus_are_free(cluster, version):
    def is_kept(gpus):
        options = cluster.submit({"prefer_hosts": ["fast"]}, gpus=gpus)
        return "--property=network_address IN ('fast.lab')" in options

    # Five GPUs of two cores. One core of the first is dead, and a queued job awaits another GPU.
    rows = [{"network_address": "fast.lab", "gpudevice": n // 2} for n in range(10)]
    rows += [{"network_address": "faster", "gpudevice": 0}]
    key = "resource_id" if version == 2 else "id"
    rows = [{**row, key: n + 1, "state": "Alive" if n else "Dead"} for n, row in enumerate(rows)]
    cluster.says("oarnodes", {row[key]: row for row in rows} if version == 2 else rows)
    queued = job_3("Waiting", properties="(network_address IN ('fast.lab')) AND drain='NO'")
    cluster.says("oarstat", {"1": queued})
    assert [is_kept(gpus) for gpus in (4, 2, 2, 1, 1)] == [False, True, False, True, False]
    assert (len(cluster.calls("oarstat")), len(cluster.calls("oarnodes"))) == (1, 2)


def test_a_job_goes_anywhere_if_oarnodes_fails(cluster):
    cluster.says("oarnodes", "", 1)
    options = cluster.submit({"prefer_hosts": ["fast"]}, gpus=1)
    assert not any(option.startswith("--property") for option in options)


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('gpu_request: "/gpu={gpu}"', 'unknown placeholder "{gpu}"; did you mean "gpus"?'),
        ('gpu_request: "gpu IS NOT NULL"', "names no resource"),
        ('cpu_request: "/core=1,walltime=2"', "comes from the stage's time"),
        ("prefer_hosts: a,b", "is not a host name"),
        ("extra: -p host=a", "set properties instead"),
        ("extra: --array=3", "cannot pass on --array=3"),
    ],
)
def test_bad_settings_are_refused_with_their_line(tmp_path, setting, words):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/sites.yaml").write_text(f"default:\n  oar:\n    {setting}\n")
    with pytest.raises(UserError, match=r"^config/sites.yaml:3: default\.oar\.") as caught:
        choose_site(tmp_path)
    assert words in str(caught.value)


def test_only_the_chosen_variables_of_the_launch_reach_the_job(cluster):
    execution = cluster.order().execution
    launch = {"HF_HOME": "/a b", "HF_TOKEN": "x", "OAR_JOB_ID": "1", "UID": "5", "HF_a.b": "c"}
    write_environment(execution, launch, ["HF_H*", "HF_a*", "OAR*", "UID"])
    command = ["bash", execution.file("environment.sh"), "env"]
    subprocess.run(command, env={"OAR_JOB_ID": "2", "BASH_ENV": "/dev/null"}, check=True)
    with open(execution.file("runner.log")) as log:
        seen = {line.strip() for line in log if not line.startswith(("PWD=", "SHLVL=", "_="))}
    assert seen == {"HF_HOME=/a b", "OAR_JOB_ID=2"}
