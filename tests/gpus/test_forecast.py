"""RTPT titles, and when a busy GPU should be free."""

import time

import pytest

from expgrid.gpus.choice import Claim, Policy, Request
from expgrid.gpus.forecast import announced_seconds, outlook, seconds_held, seconds_to_wait
from expgrid.gpus.overview import HostView, lines, rows
from expgrid.gpus.probe import Gpu, GpuProcess

IDLE = Policy("idle", 100)


def card(number, *titles, used=None):
    processes = [GpuProcess(10 * number + n + 1, 900, t, "ada") for n, t in enumerate(titles)]
    return Gpu(number, f"GPU-{number}", "Tesla V100", 16384, used or 900 * len(titles), processes)


@pytest.mark.parametrize(
    ("title", "seconds"),
    [
        ("@AB_name#0d:14:50:58", 53458),
        ("@AB_name#0d:14h:50m:58s", 53458),
        ("@AB_name#02h:03m", 7380),
        ("@AB_name#01d:05s", 86405),
        ("@AB_run #2, loss=0.3#45s", 45),
        ("@AB_name#first_epoch", None),
        ("@AB_name#", None),
        ("@AB_name", None),
        ("@AB_name#12", None),
        ("@AB_name#5m:3h", None),
        ("@AB_name#5s:3", None),
        ("python train.py #3h", None),
    ],
)
def test_every_title_format_is_read_and_no_other_text_is(title, seconds):
    assert announced_seconds(title) == seconds


def test_a_card_is_held_until_its_last_holder_leaves():
    assert seconds_held(card(0, "@A_a#01h", "@B_b#02h"), []) == 7200
    assert seconds_held(card(0, "@A_a#01h", "python"), []) is None
    assert seconds_held(card(0, used=5000), []) is None


def test_our_own_task_leaves_at_its_title_or_its_limit_whichever_is_first():
    claim = Claim("train/a.0", None, lambda _: True, time.time() + 600)
    assert seconds_held(card(0, "@A_a#02m"), [claim]) == 120
    assert seconds_held(card(0, "@A_a#02h"), [claim]) == pytest.approx(600, abs=30)
    assert seconds_held(card(0), [claim._replace(until=None)]) is None


def test_a_wide_request_waits_for_its_last_card_on_the_soonest_host():
    gpus = [card(0), card(1, "@A_a#03h"), card(2, "@B_b#20m"), card(3, "python")]
    waits = [seconds_to_wait(gpus, {}, Request(n, None, None), IDLE) for n in (2, 3, 4)]
    assert waits == [1200, 10800, None]
    assert outlook(waits) == "; the next should be free in 20m"
    assert outlook([None]) == ""


def test_the_overview_names_holders_and_passes_on_no_escape_codes():
    claims = {"GPU-2": [Claim("train/a.0", None, lambda pid: pid == 21)]}
    gpus = [card(0), card(1, "@A_a\x1b[2J#02h:03m"), card(2, "python"), card(3, used=5000), card(4)]
    views = [
        HostView("gpu1", ["0", "1", "2", "3"], IDLE, gpus, claims),
        HostView("gpu2", None, IDLE, fault="it does not answer"),
    ]
    assert list(lines([row for view in views for row in rows(view)])) == [
        "HOST  GPU  MODEL       MEMORY       STATE        FREE IN  HELD BY",
        "gpu1  0    Tesla V100  0.0 / 16.0G  free",
        "gpu1  1    Tesla V100  0.9 / 16.0G  busy         2h3m     ada: @A_a[2J#02h:03m (pid 11)",
        "gpu1  2    Tesla V100  0.9 / 16.0G  busy                  ada: task train/a.0",
        "gpu1  3    Tesla V100  4.9 / 16.0G  busy                  has 5000M in use, over the"
        " site's free_below",
        "gpu1  4    Tesla V100  0.0 / 16.0G  not allowed",
        "gpu2                                unknown               it does not answer",
    ]
