"""Which task a pack takes, on which cards, and which packs the waiting tasks call for."""

import math
from types import SimpleNamespace

import pytest

from expgrid.control.packs.demand import Prospect, unseated
from expgrid.gpus.probe import Gpu
from expgrid.runner.pack import bookings, timetable
from expgrid.store.folder import Store
from expgrid.store.packs import Room
from expgrid.store.tickets import Need, Ticket, TicketQueue

NOTHING = Need("train", 0, 0, 0, 0, 0, 10, has_slices=False, avoided=())
ONE_GPU = NOTHING._replace(gpus=1)


def fill(monkeypatch, needs, devices, seen=range(4), **pack):
    """The cards that each gets, or None."""
    cards = [Gpu(number, f"GPU-{number}", "V100", 16000, 0, []) for number in seen]
    monkeypatch.setattr(bookings, "probe", lambda: cards)
    task = {"gpus": 2, "cpus": 8, "mem": None, "gpu_mem": None, "grace": 60} | pack
    pack, given = bookings.Bookings(task, devices), []
    for index, need in enumerate(needs):
        if (placed := pack.place(need)) is not None:
            pack.book(str(index), need, placed)
        given.append(placed and ",".join(card.uuid for card in placed))
    return given


def test_tasks_get_only_the_jobs_cards_and_share_them_by_gpu_mem(monkeypatch):
    small = ONE_GPU._replace(gpu_mem=7000)
    given = fill(monkeypatch, [small, ONE_GPU, small, small, ONE_GPU], ["1", "3"])
    assert given == ["1", "3", "1", None, None]


def test_a_card_of_unknown_size_is_not_shared(monkeypatch):
    small = ONE_GPU._replace(gpu_mem=100)
    assert fill(monkeypatch, [small] * 3, ["MIG-a", "MIG-b"]) == ["MIG-a", "MIG-b", None]


def test_unnamed_gpus_are_divided_only_if_the_job_sees_no_others(monkeypatch):
    assert fill(monkeypatch, [ONE_GPU] * 3, [], seen=range(2)) == ["0", "1", None]
    assert fill(monkeypatch, [ONE_GPU] * 2, []) == [[], None]


def test_a_task_too_large_for_the_card_runs_only_in_a_pack_that_asked_for_so_much(monkeypatch):
    large = ONE_GPU._replace(gpu_mem=40000)
    assert fill(monkeypatch, [large], ["0", "1"]) == [None]
    assert fill(monkeypatch, [large] * 2, ["0", "1"], gpu_mem=40000) == ["0", "1"]


def test_cores_and_memory_are_counted_too(monkeypatch):
    needs = [NOTHING._replace(cpus=c, mem=m) for c, m in [(6, 1), (3, 1), (1, 10), (2, 9)]]
    assert fill(monkeypatch, needs, [], gpus=0, mem=10) == [[], None, None, []]


def test_a_task_starts_only_if_its_time_fits_or_it_has_slices(monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(timetable, "time", SimpleNamespace(monotonic=lambda: clock.now))
    table = timetable.Timetable(seconds_to_warning=1000)
    whole, short = NOTHING._replace(time=1060), NOTHING._replace(time=100)
    assert table.has_time_for(whole)
    assert table.deadline(whole) < 1010

    clock.now = 900
    assert table.has_time_for(short)
    assert table.deadline(short) == math.inf
    assert table.has_time_for(NOTHING)
    table.note(NOTHING, 101)
    assert not table.has_time_for(NOTHING)

    clock.now = 911
    assert not table.has_time_for(short)
    assert table.has_time_for(whole._replace(has_slices=True))
    clock.now = 971
    assert not table.has_time_for(whole._replace(has_slices=True))


@pytest.mark.parametrize(
    ("needs", "left", "needed"),
    [
        ([ONE_GPU] * 2, 0, [True, False]),
        ([ONE_GPU] * 5, 1, [True, True]),
        ([ONE_GPU._replace(avoided=("n1",))], 0, [False, True]),
        ([ONE_GPU._replace(mem=5)], 1, [False, False]),
    ],
)
def test_queued_packs_are_needed_only_for_tasks_that_they_would_take(needs, left, needed):
    prospects = [Prospect("", Room(2, 2, 0, 60), avoided) for avoided in ([], ["n1"])]
    waiting = [(Ticket(str(n), str(n), need.kind()), need) for n, need in enumerate(needs)]
    assert len(list(unseated(waiting, prospects))) == left
    assert [prospect.is_needed for prospect in prospects] == needed


def test_a_ticket_goes_to_one_pack_and_keeps_its_place_when_put_back(tmp_path):
    ours, theirs = (TicketQueue(str(tmp_path), "q") for _ in range(2))
    need, execution = ONE_GPU._replace(avoided=("n1",)), Store(tmp_path).execution("train", "v-1")
    first, second = ours.add(execution, "zz", need), ours.add(execution, "aa", need)
    assert (theirs.need(first), theirs.execution(first).path) == (need, execution.path)

    taken = theirs.take(first, "q-1")
    assert (ours.take(first, "q-2"), ours.remove(first)) == (None, False)
    assert ours.tickets() == [taken, second]
    theirs.put_back(taken)
    assert ours.tickets() == [first, second]
