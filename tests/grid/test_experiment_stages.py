"""Experiments with their own replicas, and with stages changed or skipped."""

import pytest

from expgrid.errors import UserError
from expgrid.grid.advice import advice
from expgrid.sites.load import choose_site
from expgrid.sites.origins import where_requested
from harness.grids import load, scripts, versions

GRID = """\
axes: {lang: [es, eu]}
replicas: 2
stages:
  fetch: {per: [], command: fetch}
  prepare: {per: [lang], command: "prepare {fetch} {lang}"}
  train:
    command: train {prepare} {seed} {args}
    params: {epochs: 9, lr: 1}
    env: {A: a, B: b}
    resources: {gpus: 1, time: 1h}
  eval: {command: "eval {train}"}
experiments:
  tuned: {}
"""
PROMPTING = "{replicas: 1, stages: {train: {skip: true}, eval: {command: 'ask {lang}'}}}"
WORKERS = GRID.replace("  eval:", "  play: {during: train, copies: 2, command: play}\n  eval:")
GATHERING = GRID.replace("experiments:", "  sum: {per: [], command: 'sum {train}'}\nexperiments:")


def adding(experiment, grid=GRID):
    return f"{grid}  new: {experiment}\n"


def needs(grid):
    return {str(t): [str(n) for own in t.needs.values() for n in own] for t in grid.tasks}


def test_a_baseline_has_no_training_and_waits_for_what_training_needed(tmp_path):
    found = needs(load(tmp_path, adding(PROMPTING)))
    assert {task: own for task, own in found.items() if "new" in task} == {
        "eval/new.es.0": ["prepare/es"],
        "eval/new.eu.0": ["prepare/eu"],
    }


@pytest.mark.parametrize("grid", [GRID, WORKERS], ids=["plain", "workers"])
@pytest.mark.parametrize(
    "experiment",
    [
        PROMPTING,
        "{replicas: 5}",
        "{stages: {fetch: {command: other}}}",
        "{stages: {fetch: {per: [experiment], command: 'fetch {experiment}'}}}",
        "{stages: {fetch: {skip: true}, prepare: {command: 'make {lang}'}}}",
        "{stages: {prepare: {env: {X: y}}, train: {params: {lr: 2, depth: 3}}}}",
        "{stages: {train: {per: [lang], command: once, needs: [fetch]}}}",
    ],
)
def test_adding_one_changes_no_other_version(tmp_path, grid, experiment):
    before, after = versions(tmp_path, grid), versions(tmp_path, adding(experiment, grid))
    assert before.items() <= after.items()
    assert set(after.values()) > set(before.values())


def test_a_change_to_a_shared_stage_gives_own_tasks_from_there_on(tmp_path):
    found = needs(load(tmp_path, adding("{stages: {fetch: {command: other}}}")))
    assert found["prepare/new.es"] == ["fetch/new"]
    assert found["train/new.es.1"] == ["prepare/new.es"]
    assert found["train/tuned.es.1"] == ["prepare/es"]


def test_settings_are_merged_or_replaced_and_overrides_still_win(tmp_path):
    change = "{params: {lr: 2, depth: 3}, env: {B: c}, resources: {gpus: 4, mem: 1G}, slices: 3}"
    overrides = (
        "overrides: [{when: {lang: eu}, params: {depth: 5}, resources: {train: {gpus: 8}}}]\n"
    )
    grid = load(tmp_path, overrides + adding(f"{{stages: {{train: {change}}}}}"))
    tasks, script = {str(task): task for task in grid.tasks}, scripts(grid)
    assert script["train/new.es.0"].splitlines() == [
        "export A=a",
        "export B=c",
        "train /prepare/es 0 --depth 3 --epochs 9 --lr 2",
    ]
    assert script["train/new.eu.0"].endswith("--depth 5 --epochs 9 --lr 2")
    assert (
        tasks["train/tuned.eu.0"].version
        == versions(tmp_path, overrides + GRID)["train/tuned.eu.0"]
    )
    es, eu = tasks["train/new.es.0"], tasks["train/new.eu.0"]
    assert (es.resources().gpus, es.resources().time, eu.resources().gpus) == (4, 3600, 8)
    assert (es.stage.settings.slices, tasks["train/tuned.es.0"].stage.settings.slices) == (3, 1)
    site = choose_site(tmp_path)
    assert [where_requested(site, grid, es, key) for key in ("mem", "time")] == [
        "grid.yaml:15: experiments.new.stages.train.resources.mem",
        "grid.yaml:11: stages.train.resources.time",
    ]


def test_workers_go_with_their_trainer_or_alone(tmp_path):
    without_either = load(tmp_path, adding(PROMPTING, WORKERS)).tasks
    assert {task.stage.name for task in without_either if "new" in task.name} == {"eval"}
    alone = load(tmp_path, adding("{stages: {play: {skip: true}}}", WORKERS)).tasks
    teams = {str(task): len(task.team) for task in alone}
    assert (teams["train/new.es.0"], teams["train/tuned.es.0"]) == (0, 3)


def test_a_shared_trainer_is_not_given_one_experiments_other_workers(tmp_path):
    grid = """\
stages:
  train: {per: [], command: train}
  play: {per: [], during: train, command: play}
experiments:
  old: {}
"""
    after = versions(tmp_path, adding("{stages: {play: {copies: 2}}}", grid))
    assert versions(tmp_path, grid).items() <= after.items()
    assert set(after) == {"train/all", "play/all.0", "train/new", "play/new.0", "play/new.1"}


def test_a_gathering_stage_takes_the_folders_that_exist(tmp_path):
    alone = versions(tmp_path, GATHERING)["sum/all"]
    assert versions(tmp_path, adding(PROMPTING, GATHERING))["sum/all"] == alone
    grid = load(tmp_path, adding(PROMPTING, GATHERING.replace("sum {train}", "sum {eval}")))
    assert needs(grid)["sum/all"][-3:] == ["eval/tuned.eu.1", "eval/new.es.0", "eval/new.eu.0"]


def test_stages_follow_what_any_experiment_needs(tmp_path):
    grid = GRID.replace("experiments:", "  index: {command: index}\nexperiments:")
    grid = load(tmp_path, adding("{stages: {eval: {command: 'rank {index}'}}}", grid))
    assert list(grid.stages) == ["fetch", "prepare", "train", "index", "eval"]


def test_one_replica_may_fix_its_seed(tmp_path):
    grid = load(tmp_path, adding("{replicas: 1, params: {seed: 42}}"))
    assert scripts(grid)["train/new.es.0"].endswith("42 --epochs 9 --lr 1 --seed 42")


def test_advice_covers_changes_and_is_given_once(tmp_path):
    change = "{stages: {train: {params: {lr: 2}}, eval: {resources: {gpu_mem: 8G}}}}"
    lines = advice(load(tmp_path, adding(change).replace("A: a", "A: $HOME")))
    assert [line.split(": ")[1] for line in lines] == [
        "stages.train.env.A",
        "experiments.new.stages.eval.resources",
    ]


def test_a_site_cannot_set_the_time_that_decides_one_experiments_result(tmp_path):
    (tmp_path / "config").mkdir()
    (tmp_path / "config/sites.yaml").write_text(
        "default: {stages: {train: {resources: {time: 2h}}}}"
    )
    assert choose_site(tmp_path).check(load(tmp_path, GRID)) == []
    with pytest.raises(UserError, match="decides its result"):
        choose_site(tmp_path).check(load(tmp_path, adding("{stages: {train: {on_timeout: done}}}")))


ALL_SKIPPED = ", ".join(f"{name}: {{skip: true}}" for name in ("fetch", "prepare", "train", "eval"))
NEW = "14: experiments.new"


@pytest.mark.parametrize(
    ("experiment", "place", "words"),
    [
        ("{stages: {trian: {skip: true}}}", f"{NEW}.stages.trian", 'did you mean "train"?'),
        ("{stages: {train: {skipp: true}}}", f"{NEW}.stages.train", 'did you mean "skip"?'),
        ("{stages: {train: skip}}", f"{NEW}.stages.train", "write key: value pairs"),
        ("{stages: {train: {skip: true}}}", "11: stages.eval.command", '"new" skips; under exp'),
        (f"{{stages: {{{ALL_SKIPPED}}}}}", f"{NEW}.stages", "skips every stage"),
        ("{stages: {eval: {command: ''}}}", f"{NEW}.stages.eval.command", "is empty"),
        ("{stages: {eval: {command: 'x {lnag}'}}}", f"{NEW}.stages.eval.command", '"lang"?'),
        ("{stages: {eval: {inputs: [no]}}}", f"{NEW}.stages.eval.inputs[0]", "matches no file"),
        ("{stages: {train: {grace: 2h}}}", f"{NEW}.stages.train.grace", "is not shorter"),
        ("{stages: {train: {copies: 2}}}", f"{NEW}.stages.train.copies", "to a worker stage"),
        (
            "{stages: {fetch: {command: 'x {lang}'}}}",
            f"{NEW}.stages.fetch",
            'add "lang" to the per',
        ),
        ("{stages: {fetch: {needs: eval}}}", f"{NEW}.stages", "stages need each other"),
        ("{stages: {eval: {metrics: x.json}}}", f"{NEW}.stages.eval.metrics", "computed once"),
        ("{stages: {train: {params: {seed: 1}}}}", f"{NEW}.stages.train.params.seed", "fixed seed"),
        (f"{PROMPTING[:-1]}, sweep: {{k: [1, 2]}}}}", f"{NEW}.sweep.k", "of this experiment uses"),
        ("{replicas: 0}", f"{NEW}.replicas", "greater than or equal to 1"),
        ("{replicas: 1000000000000}", f"{NEW}.replicas", "over the limit"),
    ],
)
def test_a_fault_points_to_the_change(tmp_path, experiment, place, words):
    with pytest.raises(UserError) as raised:
        load(tmp_path, adding(experiment))
    assert str(raised.value).startswith(f"grid.yaml:{place}: ")
    assert words in str(raised.value)


def test_gathering_no_folder_at_all_is_refused(tmp_path):
    grid = GATHERING.replace("sum: {per: []", "sum: {per: [lang]")
    with pytest.raises(UserError, match=r"\{train\} is empty for sum/eu.*new.stages.sum.skip"):
        load(tmp_path, "exclude: {experiment: tuned, lang: eu}\n" + adding(PROMPTING, grid))
