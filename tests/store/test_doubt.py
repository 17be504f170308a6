"""Late, stale and hidden answers, and clocks that differ, settle nothing."""

import errno
import json
import os
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import pytest

from expgrid.backends import commands
from expgrid.backends.answers import JobStatus
from expgrid.backends.api import Scheduler
from expgrid.backends.registry import backend_named
from expgrid.control.cancel import cancel
from expgrid.control.dispatcher import Dispatcher
from expgrid.control.display import Display
from expgrid.control.preparation import Preparer
from expgrid.control.rerouter import Rerouter
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan import project as projects
from expgrid.plan.inventory import take_inventory
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store import files, lateness, lease, processes
from expgrid.store.execution import Execution
from expgrid.store.folder import Store
from expgrid.store.lease import Lease
from harness import wait_for
from harness.project import Project
from report.staging import Staged

ELSEWHERE = {"host": "node7", "kernel": "another", "pid": 1, "born": 1}
LEFT = JobStatus("ended", "1", detail="it has left the queue")


class Queue(Scheduler):
    """Says of every job what the test has set."""

    name, status, queries = "queue", LEFT, 0

    def submit(self, allocation):
        raise AssertionError("submitted again")

    def query(self, submitted):
        self.queries += 1
        return {execution.key: self.status for execution, _ in submitted}

    def cancel(self, jobs):
        pass

    def wait_for_queries(self, count):
        enough = self.queries + count
        wait_for(lambda: self.queries >= enough)


@pytest.fixture
def queue(monkeypatch):
    queue = Queue()
    for name, module in list(sys.modules.items()):
        if name.startswith("expgrid.") and hasattr(module, "scheduler_named"):
            monkeypatch.setattr(module, "scheduler_named", lambda _: queue)
    return queue


class Job:
    """A finished task, of which this host still sees the record from when it was running."""

    def __init__(self, results):
        self.store = Store(results)
        (self.execution,) = self.store.executions()
        self.done = self.execution.record()
        last = self.done["history"][0] | {"ended": None, "outcome": None, "job": "token"}
        self.show(self.done | {"state": "running", "history": [last]})
        self.execution.unstamp()
        self.execution.save_submission(
            {"backend": "queue", "token": "token", "id": "1", "time": 1, "is_chained": False}
        )

    def show(self, record):
        files.write_json(self.execution.file("record.json"), record)

    def set(self, **settings):
        files.write_json(self.execution.file("task.json"), self.execution.task() | settings)

    def followed(self):
        display = Display(is_shown=False, has_colour=False)
        rerouter, verdicts = Rerouter(display, lambda: False), []
        self.dispatcher = Dispatcher(0.01, print, rerouter, display.changed)
        self.dispatcher.watch(self.execution, verdicts.append)
        return verdicts


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished") / "project")
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'true'}}}")
    project.snakemake()
    return project.root / "results"


@pytest.fixture
def job(finished, tmp_path, queue):
    job = Job(shutil.copytree(finished, tmp_path / "results", symlinks=True))
    yield job
    if hasattr(job, "dispatcher"):
        job.dispatcher.close()


def test_a_launch_waits_for_the_record_of_a_job_that_has_left_the_queue(job, queue):
    verdicts = job.followed()
    queue.wait_for_queries(5)
    assert (verdicts, job.execution.state()) == ([], "running")
    job.show(job.done)
    wait_for(lambda: verdicts)
    assert verdicts == [True]


@pytest.mark.parametrize(
    ("status", "delay"), [(LEFT, 0.3), (LEFT._replace(has_failed=True), 1000)], ids=["late", "told"]
)
def test_a_job_is_lost_after_the_delay_or_on_the_schedulers_word(job, queue, status, delay):
    queue.status = status
    job.set(file_delay=delay)
    verdicts = job.followed()
    wait_for(lambda: verdicts)
    assert job.execution.record()["reason"] == "lost"


def test_a_new_launch_waits_for_a_late_record_and_status_does_not_call_it_lost(job):
    (found,) = take_inventory(job.store).values()
    assert found.state == "unknown"
    (found,) = take_inventory(job.store, on_wait=lambda _: job.show(job.done)).values()
    assert found.state == "done"


def test_a_new_launch_takes_no_absent_mount_for_an_empty_folder(tmp_path):
    with pytest.raises(UserError, match="went away as it was read"):
        take_inventory(Store(tmp_path), on_wait=print)


def test_a_record_that_looks_torn_at_a_second_reading_is_as_it_was(job):
    job.show(job.done)
    (found,) = take_inventory(job.store).values()
    os.truncate(job.execution.file("record.json"), 100)
    assert found.reread().state == "done"


@pytest.mark.parametrize("is_stamped", [True, False])
def test_a_new_launch_reads_a_record_that_looks_torn_again(job, is_stamped):
    job.execution.save_submission(None)
    if is_stamped:
        job.execution.stamp()
    files.write_text(job.execution.file("record.json"), json.dumps(job.done)[:100])
    (found,) = take_inventory(job.store, on_wait=lambda _: job.show(job.done)).values()
    assert found.state == "done"


def test_gc_deletes_nothing_for_a_record_that_only_looks_torn(project, monkeypatch):
    project.grid(
        "{experiments: {a: {}}, stages: {train: {command: TRACE}, eval: {command: TRACE}}}"
    )
    project.snakemake()
    path, evaluated = project.root / "results/train/a.0/record.json", project.dir("eval/a.0")
    whole = path.read_text()
    path.write_text(whole[:100])
    monkeypatch.setattr("expgrid.cli.gc.say", lambda _: path.write_text(whole))
    project.expgrid("gc", "--yes")
    assert evaluated.exists()
    assert set(project.states().values()) == {"done"}


def test_links_and_tables_are_not_made_from_a_record_that_only_looks_torn(finished):
    path, table = finished / "train/a.0/record.json", finished / "tables/runs.csv"
    whole, rows, said = path.read_text(), table.read_text(), []
    path.write_text(whole[:100])

    def show_whole(line):
        said.append(line)
        path.write_text(whole)

    with chdir(finished.parent):
        refresh_links_and_tables(
            projects.Project(Source.find(None), projects.Options()), show_whole
        )
    assert (len(said), path.read_text(), table.read_text()) == (1, whole, rows)


def test_cancel_leaves_a_job_that_has_finished_unseen_done(job, queue):
    with ThreadPoolExecutor() as pool:
        cancelling = pool.submit(cancel, [job.execution])
        with pytest.raises(TimeoutError):
            cancelling.result(0.5)
        job.show(job.done)
    assert job.execution.state() == "done"


def test_a_job_is_followed_while_its_record_is_torn_or_missing(job, queue):
    queue.status = JobStatus("running", "1")
    job.set(file_delay=0)
    verdicts = job.followed()
    queue.wait_for_queries(2)
    for spoil in (lambda path: os.truncate(path, 50), os.unlink):
        spoil(job.execution.file("record.json"))
        queue.wait_for_queries(5)
    job.show(job.done)
    wait_for(lambda: verdicts)
    assert verdicts == [True]


@pytest.mark.parametrize("outcome", [None, "timeout"])
def test_a_job_whose_task_file_was_purged_is_shown_and_can_be_cancelled(
    job, queue, monkeypatch, outcome
):
    monkeypatch.setattr(lateness, "FILE_DELAY_SECONDS", 0)
    queue.status = LEFT._replace(has_failed=True, outcome=outcome)
    os.unlink(job.execution.file("task.json"))
    (found,) = take_inventory(job.store, on_wait=print).values()
    assert (found.state, found.reason) == ("failed", outcome or "lost")
    cancel([job.execution])
    assert job.execution.record()["reason"] == "cancelled"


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


def test_a_job_is_not_deleted_while_the_request_to_stop_may_be_on_its_way(job, monkeypatch):
    monkeypatch.setattr(commands, "_RECORD_SECONDS", 0)
    job.set(grace=0)
    (runner := job.execution.lease()).take_from(runner.holder(), "token")
    jobs, deleted = [(job.execution, JobStatus("running", "1"))], []
    with ThreadPoolExecutor() as pool:
        deleting = pool.submit(commands.delete_after_grace, jobs, deleted.extend)
        with pytest.raises(TimeoutError):
            deleting.result(0.3)
        job.show(job.done)
        runner.release()
    assert not deleted


def test_a_stale_handle_or_size_is_read_again(tmp_path, monkeypatch):
    files.write_json(path := str(tmp_path / "record.json"), {"state": "done"})
    answers, read = [OSError(errno.ESTALE, "Stale file handle"), b'{"sta', b""], os.read

    def falter(descriptor, size):
        if isinstance(answer := answers.pop(0) if answers else read(descriptor, size), OSError):
            raise answer
        return answer

    monkeypatch.setattr(os, "read", falter)
    assert files.read_json(path) == {"state": "done"}
    assert not answers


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
