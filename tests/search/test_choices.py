"""Who wins, and what can and cannot change that."""

import shutil
import time

import pytest

from search.staging import GRID, Searched, nearness_to


def decide(searched, best=2):
    searched.finish("train/*.trial", nearness_to(best))
    searched.choose()


def run_finals(searched):
    searched.finish("train/mlp.*")
    searched.finish("eval/mlp.*", {"acc": 1})


def test_one_winner_by_the_mean_or_one_for_each_value_of_an_axis(searched):
    losses = {"es": [0, 3, 9, 9], "eu": [9, 3, 1, 9]}
    assert searched.winners() == {"mlp": None}
    searched.finish(
        "train/*.trial", lambda run: {"dev": losses[run.axes["lang"]][int(run.params["size"]) - 1]}
    )
    searched.choose()
    assert searched.winners() == {"mlp": "2"}
    searched.tune("per: lang")
    assert searched.winners() == {"mlp for es": "1", "mlp for eu": "3"}
    searched.edit("min:dev", "max:dev")  # ties go to the first
    assert searched.winners() == {"mlp for es": "3", "mlp for eu": "1"}


def test_trials_stop_at_the_stage_that_reports_and_share_no_seed_with_finals(searched):
    searched.finish("train/*-1.es.trial", {"loss": 1})
    searched.choose()
    assert "eval/mlp_size-1.es.trial" in searched.states()
    decide(searched)
    assert [task for task in searched.states() if task.startswith("eval/")] == [
        f"eval/mlp.{lang}.{replica}" for lang in ("es", "eu") for replica in (0, 1)
    ]
    assert searched.record("train/mlp_size-2.es.trial")["command"] == "train es --size 2 1000000"
    run_finals(searched)
    assert searched.record("train/mlp.es.1")["command"] == "train es --size 2 1"


def test_a_stage_that_is_named_or_has_the_pattern_is_known_beforehand(searched):
    searched.edit("min:dev", "min:train.dev")
    named = searched.states()
    searched.edit("min:train.dev", "min:dev")
    searched.edit("train: {", "train: {metrics: {dev: 'dev=(.+)'}, ")
    assert searched.states() == named
    assert "eval/mlp_size-1.es.trial" not in named


def test_a_trial_that_failed_or_diverged_anywhere_cannot_win(searched):
    searched.fail("train/*-1.eu.trial")
    searched.finish("train/*-2.eu.trial", '{"dev": -Infinity}')
    searched.finish("train/*-3.eu.trial", {"other": 0})
    decide(searched, best=0)
    assert searched.winners() == {"mlp": "4"}
    assert "(1 failed, 1 diverged, 1 without the metric)" in searched.expgrid("status").out


def test_where_none_succeeded_the_finals_are_blocked(searched):
    searched.finish("train/*.trial", '{"dev": NaN}')
    searched.choose()
    finals = searched.status("mlp.*").values()
    assert {(row["state"], row["detail"]) for row in finals} == {
        ("blocked", "no trial has succeeded")
    }


def test_each_row_of_a_sweep_has_its_search_and_overrides_reach_trials(searched):
    searched.edit("    tune:", "    sweep: {act: [a, b]}\n    tune:")
    searched.edit(
        "report:",
        "exclude: {lang: eu}\noverrides:\n"
        "  - {when: {size: 4, replica: 0}, resources: {train: {gpus: 3}}}\n"
        "  - {when: {variant: mlp_act-b}, params: {extra: 1}}\nreport:",
    )
    searched.finish(
        "train/*.trial", lambda run: nearness_to(4 if "extra" in run.params else 1)(run)
    )
    searched.choose()
    assert searched.winners() == {"mlp_act-a": "1", "mlp_act-b": "4"}
    tasks = searched.open().grid.tasks
    assert [str(task) for task in tasks if task.resources().gpus == 3] == ["train/mlp_act-b.es.0"]
    assert not any("eu" in task.name for task in tasks)


def test_halving_continues_the_best_share_from_their_own_folders(searched):
    searched.edit("[1, 4]", "[1, 7]")
    searched.edit("{seed}", "from={previous}")
    searched.tune("halving: {param: epochs, values: [2, 6, 20]}")
    for epochs, best, entrants in ((2, 2, "1234567"), (6, 3, "123"), (20, 9, "3")):
        names = searched.status(f"train/*epochs-{epochs}_size-*.es.trial")
        assert "".join(name.split(".")[0][-1] for name in names) == entrants
        searched.finish(f"train/*epochs-{epochs}_size-*", nearness_to(best))
        searched.choose()
        assert "Found the outputs of 0 tasks" in searched.expgrid("gc", "--outputs", "train").out
    run_finals(searched)
    before = searched.dir("train/mlp_epochs-6_size-3.eu.trial")
    assert str(before) in searched.record("train/mlp_epochs-20_size-3.eu.trial")["command"]
    final = searched.record("train/mlp.eu.0")["command"]
    assert "--epochs 20 --size 3" in final
    assert "results/store" not in final


def test_more_trials_keep_the_finals_unless_another_wins(searched):
    decide(searched)
    run_finals(searched)
    old = searched.dir("train/mlp.es.0")
    searched.edit("[1, 4]", "[1, 5]")
    assert searched.winners() == {"mlp": None}
    searched.expgrid("gc", "--yes")
    decide(searched)
    assert set(searched.states().values()) == {"done"}

    searched.edit("[1, 5]", "[1, 6]")
    searched.finish("train/*.trial", {"dev": -1})
    searched.choose()
    assert "Kept 0 results" in searched.expgrid("accept").out
    assert searched.states()["train/mlp.es.0"] == "waiting"
    assert old.exists()


def test_no_single_lost_file_changes_the_choice(searched):
    decide(searched)
    run_finals(searched)
    store, final = searched.root / "results/store", searched.dir("train/mlp.es.0")
    trial = searched.dir("train/mlp_size-2.es.trial").parent
    paths = [path for own in (store / ".scores", trial) for path in own.rglob("*.json")]
    assert len(paths) >= 5
    for path in paths:
        path.rename(aside := searched.root / "aside")
        assert searched.winners() == {"mlp": "2"}, path
        searched.choose()
        assert searched.dir("train/mlp.es.0") == final, path
        aside.replace(path)


def test_a_merge_keeps_the_older_choice_though_older_trials_come_with_it(searched, tmp_path):
    other = Searched(tmp_path / "other", GRID)
    other.finish("train/*.trial", nearness_to(4))
    decide(searched)
    other.choose()
    assert other.winners() == {"mlp": "4"}
    shutil.copytree(
        other.root / "results/store", searched.root / "results/store", dirs_exist_ok=True
    )
    for _ in range(2):
        assert searched.winners() == {"mlp": "2"}
        searched.expgrid("gc", "--yes")
        searched.choose()


def test_a_trial_that_is_reset_is_scored_again(searched):
    decide(searched)
    searched.expgrid("reset", "train/*-2.*")
    searched.finish("train/*.trial", {"dev": 9})
    searched.choose()
    assert searched.winners() == {"mlp": "1"}


def test_accepting_an_edit_keeps_trials_and_finals_alike(searched):
    decide(searched)
    run_finals(searched)
    searched.edit("train {lang}", "train --verbose {lang}")
    searched.expgrid("accept")
    assert set(searched.states().values()) == {"done"}
    assert searched.winners() == {"mlp": "2"}


@pytest.mark.parametrize("had_failed", [False, True])
@pytest.mark.parametrize("shown", [None, {"loss": 1}])
def test_the_choice_waits_for_a_metric_that_shows_late(searched, monkeypatch, had_failed, shown):
    if had_failed:
        searched.fail("train/*-3.eu.trial")
        decide(searched)
        searched.expgrid("reset", "train/*-3.*")
    searched.finish("train/*-3.eu.trial", shown, job="77")
    searched.finish("train/*.trial", lambda run: {"dev": -1 if run.params["size"] == "3" else 0})
    late = searched.dir("train/mlp_size-3.eu.trial") / "metrics.json"
    monkeypatch.setattr(time, "sleep", lambda _: late.write_text('{"dev": -1}'))
    searched.choose()
    assert searched.winners() == {"mlp": "3"}


def test_a_metric_that_could_not_be_read_is_named_and_counts_once_it_can_be(searched):
    searched.finish("train/*-2.eu.trial", '{"dev": ')
    decide(searched)
    assert searched.winners() == {"mlp": "1"}
    words = "train/mlp_size-2.eu.trial gave no number for dev, so it cannot win; "
    assert f"{words}metrics.json is malformed" in searched.expgrid("status").out
    path = searched.dir("train/mlp_size-2.eu.trial") / "metrics.json"
    path.write_text('{"dev_loss": 0}')
    assert f"{words}it has dev_loss" in searched.expgrid("status").out
    path.write_text('{"dev": 0}')
    assert f"{words}the next launch reads it again" in searched.expgrid("status").out
    searched.choose()
    assert searched.winners() == {"mlp": "2"}
    assert words not in searched.expgrid("status").out


def test_failed_trials_count_among_the_hours_that_a_launch_may_take(searched):
    searched.fail("train/*-2.*.trial")
    decide(searched)
    assert "To come for trials: 2 tasks; GPU-hours: at most 4." in searched.expgrid("check").out
