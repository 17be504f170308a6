"""A record that shows late, looks torn or is missing settles nothing."""

import errno
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir

import pytest

from expgrid.backends import commands
from expgrid.backends.answers import JobStatus
from expgrid.control.cancel import cancel
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.plan import project as projects
from expgrid.plan.inventory import take_inventory
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store import files, lateness
from expgrid.store.folder import Store
from harness import wait_for
from store.staging import LEFT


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
