"""A lease that is stale, purged, hidden or dated by another clock settles nothing."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time

import pytest

from expgrid.backends.answers import JobStatus
from expgrid.backends.registry import backend_named
from expgrid.control import silences
from expgrid.control.cancel import cancel
from expgrid.control.preparation import Preparer
from expgrid.plan.inventory import take_inventory
from expgrid.store import files, lease, processes
from expgrid.store.execution import Execution
from expgrid.store.lease import Lease
from harness import wait_for
from report.staging import Staged
from store.staging import ELSEWHERE


def test_a_launch_does_not_take_a_lease_that_it_could_not_release_for_a_runners(job):
    (own := job.execution.lease()).take_from(own.holder())
    job.set(file_delay=0)
    verdicts = job.followed()
    wait_for(lambda: verdicts)
    assert job.execution.record()["reason"] == "lost"


def test_a_launch_that_died_elsewhere_long_ago_keeps_no_job_unknown(job):
    job.set(file_delay=1e-9)
    os.makedirs(job.store.private, exist_ok=True)
    files.write_json(path := f"{job.store.private}/.lease.9", {"process": ELSEWHERE, "job": None})
    for lease_file in (path, job.execution.file(f".lease.{job.execution.lease().holder().number}")):
        os.utime(lease_file, (1, 1))
    (found,) = take_inventory(job.store).values()
    assert (found.state, found.reason) == ("failed", "lost")


def test_a_failed_task_runs_again_although_its_lease_was_left_on_another_host(tmp_path):
    project = Staged(tmp_path / "project", "{experiments: {a: {}}, stages: {train: {command: x}}}")
    project.fail("*")
    plan = (opened := project.open()).plan()
    (unit,) = plan.units
    files.write_json(unit.execution.file(".lease.9"), {"process": ELSEWHERE, "job": "token"})
    Preparer(opened, plan).prepare(unit, backend_named("local"))
    assert (unit.execution.state(), unit.execution.runner_presence()) == ("queued", "gone")


@pytest.mark.parametrize("skew", [-3600, 3600])
def test_cancel_waits_for_a_runner_while_it_beats_whatever_its_clock_says(
    job, queue, monkeypatch, skew
):
    monkeypatch.setattr(lease, "_MISSED_BEATS_SECONDS", 2)
    queue.status = JobStatus("running", "1")
    files.write_json(path := job.execution.file(".lease.9"), {"process": ELSEWHERE, "job": "token"})
    os.utime(path, (time.time() + skew,) * 2)
    canceller = threading.Thread(target=cancel, args=([job.execution],))
    canceller.start()
    for _ in range(25):
        os.utime(path, (time.time() + skew,) * 2)
        canceller.join(0.1)
    assert job.execution.state() == "running"
    canceller.join()
    assert job.execution.record()["reason"] == "cancelled"


def test_a_restart_is_told_by_this_hosts_own_clock_and_not_the_file_servers(tmp_path):
    before_restart = ELSEWHERE | {"host": processes.hostname()}
    presences = []
    for server_ahead in (-3600, 0):
        content = {"process": before_restart, "job": None, "disk_clock_ahead": server_ahead}
        files.write_json(path := str(tmp_path / ".lease.1"), content)
        os.utime(path, (time.time() - 3600,) * 2)
        presences.append(Lease(str(tmp_path)).holder().presence())
    assert presences == ["alive", "gone"]


def test_a_lease_outlasts_a_purge_and_an_absent_mount_but_not_its_folder(tmp_path):
    (folder := tmp_path / "task").mkdir()
    own = Lease(str(folder))
    own.take_from(own.holder())
    (folder / ".lease.1").unlink()
    assert (own.beat(), own.holder().presence()) == ("held", "alive")
    folder.rename(tmp_path / "away")
    assert own.beat() == "doubtful"
    (tmp_path / "away").rename(folder)
    assert own.beat() == "held"
    shutil.rmtree(folder)
    assert own.beat() == "lost"

    folder.mkdir()
    assert (successor := Lease(str(folder))).take_from(successor.holder(), "another job")
    assert own.beat() == "lost"
    own.release()
    assert successor.beat() == "held"


AS_A_COLLEAGUE = """
import json, os, sys
from expgrid.store.execution import Execution

os.chdir(sys.argv[1])
execution, record = Execution("."), json.loads(sys.argv[2])
os.setgroups([]), os.setgid(65534), os.setuid(65534)
print(os.path.exists(f"/proc/{sys.argv[3]}"), execution.presence(record))
"""


@pytest.mark.parametrize("has_runner", [True, False])
def test_a_colleagues_hidden_runner_or_command_is_not_taken_for_dead(tmp_path, has_runner):
    hide = ["unshare", "--mount", "sh", "-c", 'mount -t proc -o hidepid=2 proc /proc && "$@"', "-"]
    if subprocess.run([*hide, "true"], capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    tmp_path.chmod(0o755)
    if has_runner:
        (own := Execution(str(tmp_path)).lease()).take_from(own.holder())
    record = {"state": "running", "history": [{"process": processes.identify(os.getpid())}]}
    words = [sys.executable, "-c", AS_A_COLLEAGUE, tmp_path, json.dumps(record), str(os.getpid())]
    said = subprocess.run([*hide, *words], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert said.split() == ["False", "alive" if has_runner else "silent"]


def test_a_lease_that_is_released_during_an_outage_is_free_once_the_disk_is_back(tmp_path):
    os.makedirs(folder := tmp_path / "mount/stage/execution")
    own = Lease(str(folder))
    assert own.take_from(own.holder())
    (tmp_path / "mount").rename(tmp_path / "away")
    own.release()
    (tmp_path / "away").rename(tmp_path / "mount")
    wait_for(lambda: own.holder().presence() == "gone", timeout=10)


def test_a_running_job_with_no_runner_is_warned_of_once_and_waited_for(
    job, queue, monkeypatch, capsys
):
    monkeypatch.setattr(silences, "LOOK_SECONDS", 0)
    queue.status = JobStatus("running", "1")
    runner = job.execution.lease()
    assert runner.take_from(runner.holder(), "token")
    verdicts = job.followed()
    queue.wait_for_queries(10)
    assert not capsys.readouterr().out

    runner.release()
    queue.wait_for_queries(20)
    (warning,) = capsys.readouterr().out.splitlines()
    assert "job 1 is listed as running, but its runner shows no life" in warning
    assert (verdicts, job.execution.state()) == ([], "running")
