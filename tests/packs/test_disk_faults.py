"""Tickets and packs whose files are late, cut short or purged. The scheduler's word is made up."""

import os
import time
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from expgrid.backends import queries
from expgrid.backends.answers import JobStatus
from expgrid.backends.packed import sweep
from expgrid.control import poller
from expgrid.control.packs.folder import write_pack
from expgrid.control.packs.tidying import dismiss_idle_packs
from expgrid.runner.pack import pack_leader
from expgrid.store import packs, patience
from expgrid.store.folder import Store
from expgrid.store.record_schema import FORMAT, blank_record
from expgrid.store.tickets import Need, TicketQueue

NEED = Need("train", 0, 0, 1, 0, 0, 10, has_slices=False, avoided=())
TASK = {"format": FORMAT, "label": "x", "gpus": 0, "gpu_mem": None, "cpus": 1, "mem": None}
TASK |= {"grace": 10, "slices": 1, "retries": 0, "on_timeout": "fail", "team": None, "env": {}}
TASK |= {"file_delay": 0.01, "project": "/"}
SUBMISSION = {"backend": "slurm", "token": "t", "id": None, "time": 0, "is_chained": False}


@pytest.fixture
def queue(tmp_path):
    return TicketQueue(str(tmp_path), "q")


@pytest.fixture
def task(tmp_path):
    execution = Store(str(tmp_path)).new_execution("train", "v")
    os.makedirs(execution.path)
    execution.save_task(TASK)
    execution.replace_record(blank_record("train", "a", 0) | {"state": "queued"})
    execution.save_submission(SUBMISSION | {"queue": "q"})
    return execution


@pytest.fixture
def pack(tmp_path):
    pack = write_pack(str(tmp_path), "q", TASK)
    pack.save_submission(SUBMISSION)
    return pack


@pytest.fixture
def leader(pack, monkeypatch):
    signals = SimpleNamespace(is_stopping=False, seconds_until_stop=lambda: 0)
    monkeypatch.setattr(pack_leader, "Signals", lambda: signals)
    pack.replace_record(pack.record() | {"history": [{"started": time.time(), "gpus": []}]})
    return pack_leader.PackLeader(pack)


def test_a_ticket_outlasts_a_cut_submission_but_not_its_tasks_verdict(queue, task):
    ticket = queue.take(queue.add(task, "t", NEED), "q-1")
    whole = (submission := Path(task.file("submission.json"))).read_text()
    submission.write_text(whole[:20])
    assert sweep(queue) == [ticket]

    submission.write_text(whole)
    task.replace_record(task.record() | {"state": "failed"})
    assert sweep(queue) == queue.tickets() == []


def test_a_task_gets_the_whole_file_delay_each_time_that_its_ticket_is_missed(
    queue, task, monkeypatch
):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(patience, "time", SimpleNamespace(monotonic=lambda: clock.now))
    rerouter = SimpleNamespace(saw_job=lambda *_: None, needs_another_job=lambda *_: False)
    launch, submitted = poller.Poller(rerouter, print, print), [(task, task.submission())]
    monkeypatch.setattr(TicketQueue, "is_tended", lambda _: True)
    monkeypatch.setattr(poller, "record_lost_ending", lambda *_: given_up.append(clock.now))
    given_up = []

    assert launch.ask(submitted)[task.key].state == "ended"
    ticket, clock.now = queue.add(task, "t", NEED), 100
    assert launch.ask(submitted)[task.key].state == "queued"
    queue.remove(ticket)
    for clock.now in (200, 300):
        launch.ask(submitted)
    assert given_up == [300]


def test_a_leader_takes_up_a_ticket_that_a_fault_has_left_in_its_name(
    queue, task, pack, leader, monkeypatch
):
    started = []
    monkeypatch.setattr(pack_leader.PackLeader, "_start", lambda _, turn: started.append(turn))
    leader._take_turn()
    queue.take(queue.add(task, "t", NEED), pack.id)
    leader._take_turn()
    assert [turn.execution.key for turn in started] == [task.key]


def test_a_leader_does_not_take_a_lost_mount_for_an_empty_queue(leader, tmp_path):
    (tmp_path / "store").rename(tmp_path / "away")
    assert leader._take_turn()
    (tmp_path / "away").rename(tmp_path / "store")
    assert not leader._take_turn()


def test_a_packs_task_file_comes_back_after_a_purge(pack):
    os.unlink(pack.file("task.json"))
    (found,) = packs.unfinished_packs(pack.results)
    assert found.task() == TASK


def test_a_pack_that_has_lost_its_record_and_its_job_is_closed(queue, pack, monkeypatch):
    scheduler = Mock(query=lambda submitted: {pack.key: JobStatus("ended")})
    monkeypatch.setattr(queries, "scheduler_named", lambda _: scheduler)
    os.makedirs(queue.folder)
    os.unlink(pack.file("record.json"))
    assert dismiss_idle_packs(Store(pack.results)) == []
    assert packs.unfinished_packs(pack.results) == []
