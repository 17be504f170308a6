"""Slurm's words that the test cluster cannot produce. These are samples, not recordings."""

import pytest

from expgrid.backends.answers import JobStatus, Refused, TryLater, Unreachable
from expgrid.backends.requests import Allocation
from expgrid.backends.slurm.backend import SlurmBackend
from expgrid.backends.slurm.node import SlurmNode
from expgrid.backends.slurm.pending import PendingReasons
from expgrid.backends.slurm.squeue import read_accounts, read_queue
from expgrid.runner.command import NotStarted
from expgrid.store.execution import Execution
from expgrid.store.team import Member

FAILED = "sbatch: error: Batch job submission failed"
GPU_TASK = {"gpus": 1, "time": None, "on_timeout": "fail", "settings": {}}


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", f"{tmp_path}:/usr/bin:/bin")

    def write(name, script):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)

    return write


@pytest.mark.parametrize(
    ("word", "state", "outcome"),
    [
        ("OUT_OF_MEMORY", "ended", "oom"),
        ("CANCELLED by 1000", "ended", "cancelled"),
        ("TIMEOUT", "ended", "timeout"),
        ("PREEMPTED", "ended", "preempted"),
        ("NODE_FAIL", "ended", "preempted"),
        ("REVOKED", "ended", None),
        ("SPECIAL_EXIT", "queued", None),
        ("SUSPENDED", "running", None),
        ("A_STATE_OF_THE_FUTURE", "running", None),
    ],
)
def test_how_a_job_ended(stand_in, word, state, outcome):
    stand_in("sacct", f"echo '7|{word}|node1'")
    status = read_accounts(["7"])["7"].status()
    assert (status.state, status.outcome) == (state, outcome)


def test_the_users_squeue_filters_hide_no_job_and_an_error_is_no_empty_queue(stand_in, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "other")
    row = "7<|>PENDING<|><|>Priority<|>a|b<|>for the grant expgrid:ab12"
    stand_in("squeue", f"[ -n \"$SQUEUE_PARTITION\" ] || echo '{row}'")
    (job,) = read_queue([0])
    assert (job.name, job.token, job.status().detail) == ("a|b", "ab12", "pending: Priority")
    stand_in("squeue", "echo 'squeue: error: Invalid user' >&2")
    with pytest.raises(Unreachable):
        read_queue([0])


def test_a_job_that_slurm_holds_after_a_failed_launch_is_released(stand_in, tmp_path):
    rows = [
        "7<|>PENDING<|><|>launch failed requeued held<|>a<|>",
        "8<|>PENDING<|><|>JobHeldUser<|>b<|>",
    ]
    stand_in("squeue", "".join(f"echo '{row}'\n" for row in rows))
    stand_in("scontrol", f'echo "$@" >> {tmp_path}/calls')
    backend, polled = SlurmBackend(), [(None, job.status()) for job in read_queue([0])]
    backend.after_poll(polled)
    assert not (tmp_path / "calls").exists()
    backend.after_poll(polled)
    assert (tmp_path / "calls").read_text() == "release 7\n"


@pytest.mark.parametrize(
    ("reasons", "partition", "is_doomed"),
    [
        (["InvalidAccount"] * 6, "gpu", True),
        (["InvalidAccount"] * 5, "gpu", False),
        (["InvalidAccount"] * 5 + ["Priority", "InvalidAccount"], "gpu", False),
        (["QOSNotAllowed"] * 9, "gpu,short", False),
        (["Priority"] * 9, "gpu", False),
    ],
)
def test_only_a_reason_that_stays_and_holds_everywhere_dooms_a_job(
    stand_in, reasons, partition, is_doomed
):
    stand_in("scontrol", f"echo JobId=7 Reason={reasons[-1]} Partition={partition}")
    pending, verdicts = PendingReasons(), []
    for reason in reasons:
        pending.note([status := JobStatus("queued", "7", code=reason)])
        verdicts.append(pending.never_starts(status))
    assert verdicts == [False] * (len(reasons) - 1) + [is_doomed]


def test_a_federations_revoked_twin_does_not_end_a_job(stand_in, tmp_path):
    rows = (f"echo '7<|>{state}<|><|><|>a<|>expgrid:ab'\n" for state in ("PENDING", "REVOKED"))
    stand_in("squeue", "".join(rows))
    submitted = (Execution(str(tmp_path)), {"token": "ab", "id": "7"})
    assert [status.state for status in SlurmBackend().query([submitted]).values()] == ["queued"]


def test_one_job_that_cannot_be_seen_keeps_no_other_from_being_deleted(stand_in, tmp_path):
    stand_in("scancel", f'echo "$@" >> {tmp_path}/calls')
    statuses = (JobStatus("unknown", "7", detail="hidden"), JobStatus("queued", "8"))
    with pytest.raises(Unreachable, match="hidden"):
        SlurmBackend().cancel([(Execution(str(tmp_path)), status) for status in statuses])
    assert (tmp_path / "calls").read_text() == "8\n"


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (f"{FAILED}: Message receive failure", Unreachable),
        (f"{FAILED}: Rate limit exceeded, please retry later", Unreachable),
        (f"{FAILED}: System submissions disabled", Unreachable),
        (f"{FAILED}: Unable to create job record, try again", Unreachable),
        (f"{FAILED}: Unexpected missing socket error", Unreachable),
        (f"{FAILED}: Access/permission denied", Refused),
        (f"{FAILED}: Job dependency problem", Refused),
        ("sbatch: fatal: Could not establish a configuration source", TryLater),
        ("sbatch: error: something new", Refused),
    ],
)
def test_a_refusal_blames_no_setting_that_the_user_has_not_made(
    stand_in, monkeypatch, words, error
):
    stand_in("sbatch", f"echo '{words}' >&2; exit 1")
    monkeypatch.setattr("expgrid.backends.slurm.backend.sbatch_line", lambda *_: ["sbatch"])
    with pytest.raises(error, match=f"^{words}$"):
        SlurmBackend().submit(Allocation("token", [[Member(None, {"origins": {}}, None)]]))


@pytest.mark.parametrize(
    ("answer", "verdict"),
    [
        ("echo 'Nodes=n1 CPU_IDs=0 Mem=1 GRES='", "fails"),
        ("echo 'Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:v100:0(IDX:)'", "asks again"),
        ("echo 'slurm_load_jobs error: Unable to contact slurm controller' >&2", "asks again"),
        ("echo 'Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:v100:1(IDX:)'", "asks again"),
        ("echo 'CPU_IDs=0 Mem=1 GRES=gpu(CNT:1)\nGresUsed=gpu:v100:4(IDX:0-3)'", "fails"),
        ("echo 'CPU_IDs=0 Mem=1 GRES=gpu(CNT:1)\nGresUsed=gpu:1'", "starts"),
        ("echo 'Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:mi250:1(IDX:2)'", "starts"),
        ("echo 'scontrol: Permission denied' >&2", "starts"),
    ],
)
def test_with_no_devices_named_a_job_starts_only_if_it_has_some(
    stand_in, tmp_path, monkeypatch, answer, verdict
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    stand_in("scontrol", answer)
    node = SlurmNode(Execution(str(tmp_path)), GPU_TASK)
    if verdict == "starts":
        assert node.reserve(None) == []
    else:
        with pytest.raises(NotStarted) as refusal:
            node.reserve(None)
        assert refusal.value.is_final == (verdict == "fails")


def test_a_job_that_never_gets_its_gpus_fails_and_the_next_asks_again(
    stand_in, tmp_path, monkeypatch
):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    stand_in("scontrol", "echo 'Nodes=n1 CPU_IDs=0 Mem=1 GRES=gpu:v100:0(IDX:)'")
    verdicts = []
    for _ in range(7):
        with pytest.raises(NotStarted) as refusal:
            SlurmNode(Execution(str(tmp_path)), GPU_TASK).reserve(None)
        verdicts.append(refusal.value.is_final)
    assert verdicts == [False] * 5 + [True, False]


def test_with_no_word_from_scontrol_a_job_starts_only_if_it_has_lost_no_devices(
    stand_in, tmp_path, monkeypatch
):
    stand_in("scontrol", "echo 'scontrol: Permission denied' >&2")
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    record = {"history": [{"gpus": ["0"], "job_id": "7"}]}
    monkeypatch.setattr(Execution, "record", lambda _: record)
    node = SlurmNode(Execution(str(tmp_path)), GPU_TASK)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    node.confirm_gpus()  # as a team's leader does
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    with pytest.raises(NotStarted):
        node.reserve(None)
