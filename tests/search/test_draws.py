"""The values that trials get, and which of them outlast an edit."""

import math
import shutil
import subprocess
import sys

import pytest

from expgrid.errors import UserError
from expgrid.grid.search import draws

SPACE = "{lr: {log: [1e-5, 1e-1]}, drop: {range: [0, 0.5]}, size: {int: [1, 4]}, act: [a, b]}"


@pytest.fixture
def drawn(searched):
    searched.edit("{size: {int: [1, 4]}}", f"{SPACE}\n      trials: 16")
    return searched


def upgrade_scipy(monkeypatch):
    sobol = draws._sobol
    monkeypatch.setattr(draws, "_sobol", lambda *given: reversed(list(sobol(*given))))


def test_they_cover_the_space_evenly_with_few_digits(drawn):
    points = drawn.points()
    decades = sorted(math.floor(math.log10(float(point["lr"]))) for point in points)
    assert decades == sorted([-5, -4, -3, -2] * 4)
    assert sorted(point["size"] for point in points) == sorted("1234" * 4)
    assert sum(float(point["drop"]) < 0.25 for point in points) == 8
    assert sum(point["act"] == "a" for point in points) == 8
    for point in points:
        assert float(point["lr"]) == float(f"{float(point['lr']):.3g}")
        assert float(point["drop"]) == round(float(point["drop"]), 3)


def test_a_finite_space_is_tried_whole_or_without_repeats(searched):
    searched.edit("{int: [1, 4]}", "{int: [1, 4]}, act: [a, b]")
    assert len(every := searched.points()) == 8
    searched.tune("trials: 7")
    assert len({every.index(point) for point in searched.points()}) == 7


def test_neither_an_upgrade_nor_more_trials_nor_a_new_name_changes_them(drawn, monkeypatch):
    first = drawn.points()
    upgrade_scipy(monkeypatch)
    drawn.edit("mlp:", "net:")
    assert drawn.points() == first
    drawn.edit("trials: 16", "trials: 20")
    more = drawn.points()
    assert (more[:16], len({str(point) for point in more})) == (first, 20)
    drawn.edit("trials: 20", "trials: 5")
    assert drawn.points() == first[:5]


def test_an_edit_of_the_space_keeps_those_that_still_lie_in_it(drawn):
    first = drawn.points()
    drawn.edit("1e-5", "1e-3")
    narrowed = drawn.points()
    assert narrowed[:8] == [point for point in first if float(point["lr"]) >= 1e-3]
    assert len(narrowed) == 16
    assert all(float(point["lr"]) >= 1e-3 for point in narrowed)
    drawn.edit("1e-3", "1e-4")
    assert drawn.points() == narrowed
    drawn.edit("1e-4", "1e-5")
    assert drawn.points() == first


def test_a_parameter_joins_and_leaves_the_space_without_losing_trials(drawn):
    drawn.edit("    tune:", "    params: {opt: sgd, act: a}\n    tune:")
    first = drawn.points()
    drawn.edit("act: [a, b]", "opt: [adam, sgd]")
    kept = [point | {"opt": "sgd"} for point in first if point.pop("act") == "a"]
    assert drawn.points()[:8] == kept


def test_they_outlast_any_lost_file_and_a_merge_with_a_younger_folder(drawn, monkeypatch):
    first, folder = drawn.points(), drawn.root / "results/store/.draws"
    older = folder.rename(drawn.root / "older")
    upgrade_scipy(monkeypatch)
    assert drawn.points() != first
    shutil.copytree(older, folder, dirs_exist_ok=True)
    paths = list(folder.rglob("*.json"))
    assert len(paths) == 4
    for path in paths:
        path.rename(aside := drawn.root / "aside")
        assert drawn.points() == first
        aside.replace(path)


def test_a_damaged_file_is_named(drawn):
    drawn.points()
    (path,) = drawn.root.glob("results/store/.draws/*.json")
    path.write_text("[{")
    with pytest.raises(UserError, match=f"{path.name}: is damaged; restore it"):
        drawn.points()


def test_status_needs_neither_scipy_nor_pandas_once_they_are_stored(drawn):
    drawn.points()
    code = "from expgrid import cli; import sys; cli.main(['status']); print(*sys.modules)"
    out = subprocess.check_output([sys.executable, "-c", code], cwd=drawn.root, text=True)
    assert "Search mlp: 16 trials" in out
    assert not {"scipy", "pandas", "numpy"} & set(out.split())


def test_a_space_that_was_tried_whole_keeps_its_points_when_it_grows(searched):
    whole = searched.points()
    searched.edit("[1, 4]", "[1, 100]")
    searched.tune("trials: 6")
    assert sorted(searched.points()[:4], key=str) == whole


def test_part_of_a_space_that_was_tried_whole_is_no_corner_of_it(searched):
    searched.edit("[1, 4]", "[1, 40]")
    searched.points()
    searched.tune("trials: 4")
    assert sorted((int(point["size"]) - 1) // 10 for point in searched.points()) == [0, 1, 2, 3]
    searched.edit("mlp:", "net:")
    searched.edit("trials: 4", "trials: 41")
    searched.edit("[1, 40]", "[0, 40]")
    searched.points()
    searched.edit("trials: 41", "trials: 4")
    searched.edit("[0, 40]", "[0, 50]")
    assert 10 < max(int(point["size"]) for point in searched.points()) <= 40


def test_trying_all_keeps_the_order_of_the_draws_and_so_the_winner_of_a_tie(searched):
    searched.tune("trials: 2")
    first = searched.points()
    searched.edit("trials: 2", "trials: 4")
    assert (searched.points()[:2], len(searched.points())) == (first, 4)
