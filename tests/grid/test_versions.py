"""A version changes with all that determines a result, and with nothing else."""

import copy
import json
import os
import random
import shutil
import time
from pathlib import Path

import pytest

from expgrid import bundled
from expgrid.grid.load import Grid, Source
from expgrid.store import inputs
from harness.grids import versions


def test_the_default_grids_versions_are_pinned():
    """If this fails with examples/charlm and the grid untouched, every user would retrain."""
    root = Path(bundled(""))
    found = {str(t): t.version for t in Grid(Source(root, root / "config/config.yaml")).tasks}
    assert found == json.loads(Path(__file__).with_name("default_versions.json").read_text())


def test_the_versions_of_every_other_ingredient_are_pinned(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/a b").write_text("año")
    text = """
        replicas: 2
        experiments: {a: {params: {list: [1, "x y"], flag: true, text: "it's"}}}
        stages:
          train:
            command: t {args} {args:hydra} "{text}" {text:raw} {host} {gpu_ids} {python}
            env: {A: "{text} {dir}"}
            inputs: ["data/*", data]
            resources: {time: 90m}
            slices: 2
            on_timeout: done
          eval: {per: [], command: "e {train} {train.seed}"}
    """
    assert versions(tmp_path, text)["eval/all"] == "c88e0b7de782ee2f1f58"


def random_grid(rng):
    def word():
        return rng.choice(["0.1", "1e-3", "no", "a b", "it's", "x"]) + str(rng.randrange(99))

    return {
        "axes": {"lang": rng.sample(["es", "eu", "no", "fr"], 2)},
        "replicas": rng.randint(1, 2),
        "params": {"epochs": word()},
        "experiments": {name: {"params": {"lr": word(), "model": name}} for name in "ab"},
        "stages": {
            "prepare": {"per": ["lang"], "inputs": ["data"], "command": "p {lang} {dir}"},
            "train": {"env": {"A": "{lr}", "B": "1"}, "command": "t {prepare} --size 8 {args}"},
            "eval": {"command": "e {train}"},
            "vote": {"per": ["lang"], "command": "v {eval}"},
        },
    }


def shuffled(value, rng):
    if not isinstance(value, dict):
        return value
    return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}


def stage(name, **settings):
    return lambda grid, _: grid["stages"][name].update(settings)


def write(name, text):
    return lambda _, folder: (folder / name).write_text(text)


def value_to_sweep(grid, _):
    experiment = grid["experiments"]["a"]
    experiment["sweep"] = {"lr": [experiment["params"].pop("lr")]}


def literal_to_axis(grid, _):
    grid["axes"]["size"] = ["8"]
    grid["stages"]["train"]["command"] = "t {prepare} --size {size} {args}\n"


HARMLESS = [
    value_to_sweep,
    literal_to_axis,
    lambda grid, _: grid["experiments"].update(renamed=grid["experiments"].pop("b")),
    lambda grid, _: grid["axes"]["lang"].reverse(),
    lambda grid, _: grid.update(results="elsewhere", report={"metric": "x"}),
    lambda _, folder: os.utime(folder / "data/x", (1, 1)),
    stage("train", resources={"gpus": 2, "time": "1h"}, slices=3, retries=1, local=True),
    stage("eval", metrics={"acc": "(.*)"}, outputs=["x"]),
    stage("prepare", inputs=["./data/"]),
    write("data/x.pyc", "compiled"),
]
# Each with the stages whose versions it must change, all of them and no others.
FROM_PREPARE = {"prepare", "train", "eval", "vote"}
FROM_TRAIN = FROM_PREPARE - {"prepare"}
HARMFUL = [
    (write("data/x", "X"), FROM_PREPARE),
    (write("data/new", ""), FROM_PREPARE),
    (lambda _, folder: (folder / "data/x").rename(folder / "data/y"), FROM_PREPARE),
    (lambda grid, _: grid["params"].update(epochs="other"), FROM_TRAIN),
    (lambda grid, _: grid["params"].update(verbose=True), FROM_TRAIN),
    (stage("train", env={"A": "{lr}", "B": "2"}), FROM_TRAIN),
    (stage("train", on_timeout="done", resources={"time": "1h"}), FROM_TRAIN),
    (stage("eval", command="e {train} -v"), {"eval", "vote"}),
    (stage("eval", needs=["prepare"]), {"eval", "vote"}),
    (stage("vote", command="v {eval} {eval.run}"), {"vote"}),
]


def versions_by_stage(folder, grid):
    found = {}
    for task, version in versions(folder, json.dumps(grid)).items():
        found.setdefault(task.split("/")[0], set()).add(version)
    return found


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "one/data").mkdir(parents=True)
    (tmp_path / "one/data/x").write_text("x")
    return tmp_path / "one"


@pytest.mark.parametrize("seed", range(25))
def test_harmless_edits_keep_every_version(folder, seed):
    rng = random.Random(seed)
    grid = random_grid(rng)
    before = versions_by_stage(folder, grid)
    moved = Path(shutil.copytree(folder, folder.with_name("moved away")))
    for edit in rng.sample(HARMLESS, rng.randint(1, len(HARMLESS))):
        edit(grid, moved)
    assert versions_by_stage(moved, shuffled(grid, rng)) == before


@pytest.mark.parametrize("seed", range(3 * len(HARMFUL)))
def test_other_edits_change_their_stage_and_all_after_it(folder, seed):
    grid = random_grid(random.Random(seed))
    before = versions_by_stage(folder, copy.deepcopy(grid))
    edit, changed = HARMFUL[seed % len(HARMFUL)]
    edit(grid, folder)
    after = versions_by_stage(folder, grid)
    assert {name for name in before if after[name].isdisjoint(before[name])} == changed
    assert {name for name in before if after[name] != before[name]} == changed


def test_values_that_a_command_can_tell_apart_have_different_versions(tmp_path):
    values = ["a b", ["a", "b"], ["a b", ""], "", [], "1.1", "1.10", "'a b'", "{dir}", "dir"]
    experiments = {f"e{i}": {"params": {"v": value}} for i, value in enumerate(values)}
    grid = {"experiments": experiments, "replicas": 2, "stages": {"s": {"command": "x {v}"}}}
    assert len(set(versions(tmp_path, json.dumps(grid)).values())) == 2 * len(values)


def test_an_input_is_read_again_only_when_it_may_have_changed(folder, monkeypatch):
    (folder / "results").mkdir()
    read = []
    file_digest, now = inputs.file_digest, time.time_ns
    monkeypatch.setattr(inputs, "file_digest", lambda path: read.append(path) or file_digest(path))

    def digest():
        hasher = inputs.InputHasher(str(folder), str(folder / "results"))
        found = hasher.identify(".")[1]
        hasher.save_cache()
        return found

    first = digest()  # too fresh to be trusted
    monkeypatch.setattr(time, "time_ns", lambda: now() + 10**10)
    assert digest() == digest() == first
    assert len(read) == 2

    times = (folder / "data/x").stat()
    (folder / "data/x").write_text("y")
    os.utime(folder / "data/x", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert digest() != first


def test_a_runner_reads_an_input_once_for_both_of_its_checks(folder, monkeypatch):
    read = []
    file_digest, now = inputs.file_digest, time.time_ns
    monkeypatch.setattr(inputs, "file_digest", lambda path: read.append(path) or file_digest(path))
    monkeypatch.setattr(time, "time_ns", lambda: now() + 10**10)
    hasher = inputs.InputHasher(str(folder), str(folder / "results"))
    digests = {"data/x": hasher.identify("data/x").digest}
    hasher.look_again()
    assert (hasher.changed(digests), len(read)) == ([], 1)
    (folder / "data/x").write_text("another")
    hasher.look_again()
    assert hasher.changed(digests) == ["data/x"]


def test_the_members_of_a_team_are_in_each_others_versions(tmp_path):
    text = """
        axes: {lang: [es, eu]}
        experiments: {a: {}}
        replicas: 2
        stages:
          train: {command: "t {lang}"}
          agents: {command: "w {train}", during: train, per: [lang], copies: 2}
    """
    before = versions(tmp_path, text)
    assert len(set(before.values())) == len(before) == 8
    assert before["agents/es.1"] == "bcaf31f697f52746b72a"
    for old, new in (('"w ', '"v '), ("copies: 2", "copies: 3"), ("replicas: 2", "replicas: 3")):
        assert set(versions(tmp_path, text.replace(old, new)).values()).isdisjoint(before.values())
    assert versions(tmp_path, text.replace("[es, eu]", "[es]")).items() <= before.items()


def test_a_glob_never_reaches_into_the_results_or_a_cache(folder):
    text = "{experiments: {a: {}}, stages: {s: {command: x, inputs: '**/x'}}}"
    before = versions(folder, text)
    for name in ("results/store/s/out", "data/__pycache__"):
        (folder / name).mkdir(parents=True)
        (folder / name / "x").touch()
    assert versions(folder, text) == before
    (folder / "x").touch()
    assert versions(folder, text) != before
