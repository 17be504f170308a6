"""Seeded rounds of faults. CHAOS_FAULTS says how many faults in all, and CHAOS_SEED which."""

import importlib
import math
import os
import random
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from chaos import disk, faults, witness
from chaos.round import TRAINERS, Round, furnish
from harness.project import Backend, Project

FAULTS = int(os.environ.get("CHAOS_FAULTS") or 4)
SEED = int(os.environ.get("CHAOS_SEED") or 0)
PER_ROUND = 10


def deal(kinds):
    """From shuffled decks, so that no kind comes twice before each has come once."""
    dice, dealt = random.Random(SEED), []
    while len(dealt) < FAULTS:
        dealt += dice.sample(kinds, len(kinds))
    return dealt[:FAULTS]


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """Gives the results of the same grid with no faults, which runs beside the first round."""
    project = Project(tmp_path_factory.mktemp("undisturbed") / "p", Backend(flags=["--cores", "4"]))
    furnish(project)
    project.release()
    launch = project.start("--config", "cpu=true")

    def results():
        launch.finish()
        assert len({row["eval.score"] for row in project.table("runs")}) == TRAINERS
        return project.root / "results"

    yield results
    project.close()


@pytest.fixture
def site(backend):
    return importlib.import_module(f"chaos.sites.{backend.name}")


@pytest.fixture
def hand(site, number):
    kinds = [*faults.COMMON, *site.FAULTS]
    if not disk.can_mount():
        kinds.remove(faults.fill_disk)
    return deal(kinds)[number * PER_ROUND :][:PER_ROUND]


@pytest.fixture
def project(backend, site, hand, request):
    """As the usual one, but on a small disk where the round will fill it."""
    parent = Path(tempfile.mkdtemp(prefix="expgrid-chaos-", dir="/tmp"))
    parent.chmod(0o755)
    root, failures = parent / "my project", request.session.testsfailed
    with ExitStack() as stack:
        if faults.fill_disk in hand:
            stack.enter_context(disk.mounted(root))
        project = Project(root, backend)
        if faults.fill_disk in hand:
            stack.enter_context(disk.mounted(root / "trace"))
        site.set_up(project)
        stack.callback(lambda: [process.signal() for process in witness.processes(root)])
        stack.callback(project.close)
        yield project
    if request.session.testsfailed == failures:
        shutil.rmtree(parent, ignore_errors=True)


@pytest.mark.alone
@pytest.mark.parametrize("number", range(math.ceil(FAULTS / PER_ROUND)))
def test_round(project, hand, number, undisturbed, record_property):
    dice = random.Random(f"{SEED} {number}")
    round_ = Round(project, dice)
    # One trainer stays to the end, and each death while submitting needs one to let go.
    spare = TRAINERS - 1 - hand.count(faults.kill_controller_while_submitting)
    releases = dice.sample(range(len(hand)), min(spare, len(hand)))

    round_.wait_until_under_way()
    for index, fault in enumerate(hand):
        if dice.random() < 0.7:  # or it strikes while no launch runs, or one is starting
            round_.wait_until_under_way()
        round_.pause(1.5)
        if index in releases:
            round_.release(round_.victim()[0].task)
            round_.pause(0.5)
        round_.note(fault.__name__)
        fault(round_)
        record_property("fault", fault.__name__)
    round_.finish()

    record_property("starts", len(witness.attempts(project.root)))
    breaches = round_.breaches(undisturbed())
    assert not breaches, "\n".join([*breaches, f"see {project.root.parent}"])
