"""Seeded rounds of faults. CHAOS_FAULTS says how many faults in all, and CHAOS_SEED which.

Without CHAOS_FAULTS there is one small round, of the faults that need no root. With --packs the
tasks run in packs.
"""

import importlib
import math
import os
import random
import shutil
import tempfile
import traceback
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import pytest

from chaos import disk, faults, packs, purges, spells, witness
from chaos.below.layer import laid_under
from chaos.round import FINALS, PACK, Round, furnish, met_packs_end
from chaos.turns import Deck, play
from harness.project import Backend, Project

IS_FULL = bool(os.environ.get("CHAOS_FAULTS"))
FAULTS = int(os.environ.get("CHAOS_FAULTS") or 4)
SEED = int(os.environ.get("CHAOS_SEED") or 0)
PER_ROUND = 40


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """Gives the results of the same grid with no faults, which runs beside the first round."""
    project = Project(tmp_path_factory.mktemp("undisturbed") / "p", Backend(flags=["--cores", "4"]))
    furnish(project)
    project.release()
    launch = project.start("--config", "cpu=true")

    def results():
        launch.finish()
        runs = project.table("runs")
        assert len({row["eval.score"] for row in runs}) == len(runs)
        assert [row["rung"] for row in runs if row["experiment"] == "b"] == ["2"] * FINALS
        return project.root / "results"

    yield results
    project.close()


@pytest.fixture
def round_(backend, number, request):
    parent = Path(tempfile.mkdtemp(prefix="expgrid-chaos-", dir="/tmp"))
    parent.chmod(0o755)
    root, failures, below = parent / "my project", request.session.testsfailed, None
    backend = replace(backend, site=backend.site | {"file_delay": f"{spells.FILE_DELAY_SECONDS}s"})
    if "pack" in backend.site:
        backend.site["pack"] = PACK
    with ExitStack() as stack:
        if IS_FULL:
            stack.enter_context(disk.mounted(root))
        project = Project(root, backend)
        if IS_FULL:
            stack.enter_context(disk.mounted(root / "trace"))
            below = stack.enter_context(laid_under(project))
        site_of(backend).set_up(project)
        stack.callback(lambda: [process.signal() for process in witness.processes(root)])
        stack.callback(project.close)
        yield Round(project, random.Random(f"{SEED} {backend.name} {number}"), below)
    if request.session.testsfailed == failures:
        shutil.rmtree(parent, ignore_errors=True)


def site_of(backend):
    return importlib.import_module(f"chaos.sites.{backend.name}")


@pytest.mark.alone
@pytest.mark.parametrize("number", range(math.ceil(FAULTS / PER_ROUND)))
def test_round(round_, number, backend, undisturbed, record_property):
    site = site_of(backend)
    blows = [*faults.COMMON, *site.FAULTS, *[faults.fill_disk, *purges.BOTH] * IS_FULL]
    if round_.is_packed:
        blows += [*packs.FAULTS, *site.PACK_FAULTS]
    lasting = [*spells.COMMON, *site.SPELLS] * IS_FULL
    count = min(PER_ROUND, FAULTS - number * PER_ROUND)

    try:
        for name in play(round_, Deck(blows, round_.dice), Deck(lasting, round_.dice), count):
            record_property("fault", name)
        round_.finish()

        record_property("starts", len(attempts := witness.attempts(round_.root)))
        record_property("ends", sum(map(met_packs_end, attempts)))
        breaches = round_.breaches(undisturbed())
        assert not breaches, "\n".join([*breaches, f"see {round_.root.parent}"])
    except Exception:  # pytest would tell only when all rounds have ended
        round_.note(traceback.format_exc())
        raise
