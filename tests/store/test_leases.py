"""One holder at a time, with no flock, and across hosts."""

import json
import multiprocessing
import os
import threading

import pytest

from expgrid.errors import UserError
from expgrid.store import launch_lock
from expgrid.store.folder import Store
from expgrid.store.lease import Lease


def take_turns(folder):
    lease, turns = Lease(str(folder)), 0
    while turns < 40:
        if (holder := lease.holder()).presence() == "gone" and lease.take_from(holder):
            (folder / "inside").mkdir()  # raises if another holder is inside
            (folder / "inside").rmdir()
            lease.release()
            turns += 1
    return turns


def test_racing_processes_never_hold_it_together(tmp_path):
    context = multiprocessing.get_context("fork")
    racers = [context.Process(target=take_turns, args=(tmp_path,)) for _ in range(4)]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert [racer.exitcode for racer in racers] == [0] * 4


def test_a_contender_with_old_news_loses_and_an_ousted_holder_finds_out(tmp_path):
    first, second, late = (Lease(str(tmp_path)) for _ in range(3))
    old_news = late.holder()
    assert first.take_from(first.holder())
    assert second.take_from(second.holder())
    assert not late.take_from(old_news)
    assert (first.beat(), second.beat()) == ("lost", "held")


@pytest.fixture
def held_elsewhere(tmp_path):
    store = Store(tmp_path)
    os.makedirs(store.private)
    process = {"host": "login2", "kernel": "another", "pid": os.getpid(), "born": 1}
    path = tmp_path / ".expgrid/.lease.1"
    path.write_text(json.dumps({"process": process, "job": None}))
    return store, path


def test_a_controller_on_another_login_node_is_respected_while_it_beats(held_elsewhere):
    store, path = held_elsewhere
    finished = threading.Event()

    def beat():
        while not finished.wait(0.1):
            os.utime(path)

    threading.Thread(target=beat).start()
    try:
        with pytest.raises(UserError, match="on login2"), launch_lock.launch_lock(store):
            pass
    finally:
        finished.set()


def test_a_controller_on_another_login_node_is_succeeded_once_silent(held_elsewhere, monkeypatch):
    store, path = held_elsewhere
    monkeypatch.setattr(launch_lock, "_PRESUMED_DEAD_AFTER_SECONDS", 1)
    with launch_lock.launch_lock(store):
        assert not path.exists()
