"""`defaults`: a new parameter retrains nothing, and relabels nothing."""

import json
import shutil

import pytest

from harness.grids import versions

GRID = """
    experiments: {a: {params: {lr: 1}}}
    stages:
      train:
        command: echo train >> trace/starts; echo {args}
      eval:
        command: echo eval >> trace/starts; echo '{"score":1}' > {dir}/metrics.json
"""


def test_old_results_stand_for_the_first_value_and_for_no_other(project):
    project.grid(GRID)
    project.snakemake()
    old = project.dir("eval/a.0")
    project.edit("experiments:", "defaults: {dropout: 0.1}\nreplicas: 2\nexperiments:")
    project.snakemake()
    assert project.starts() == ["eval", "eval", "train", "train"]
    assert project.printed("train/a.1") == "--dropout 0.1 --lr 1\n"
    assert [row["dropout"] for row in project.table("runs")] == ["0.1", "0.1"]

    project.edit("0.1", "0.2")
    shutil.rmtree(project.root / "results/.expgrid")
    assert set(project.states().values()) == {"waiting"}
    assert "defaults.dropout: was 0.1 at first" in project.expgrid("check").out
    project.edit("{lr: 1}", "{lr: 1}, sweep: {dropout: [0.1, 0.2]}")
    assert project.dir("eval/a_dropout-0.1.0") == old
    assert project.states()["eval/a_dropout-0.2.0"] == "waiting"


def test_a_table_fixes_the_value_and_a_merge_with_another_is_refused(project):
    project.grid(GRID)
    project.snakemake()
    project.edit("experiments:", "defaults: {dropout: 0.1}\nexperiments:")
    project.expgrid("table")
    project.edit("0.1", "0.2")
    assert project.states()["train/a.0"] == "waiting"
    theirs = project.write("results/store/.defaults/theirs.json", '{"name": "drop')
    assert "theirs.json: is damaged" in project.expgrid("check", code=1).err
    theirs.write_text('{"name": "dropout", "value": "0.2", "spelt_out_in": []}')
    assert (
        "merged results were made with different first values"
        in project.expgrid("check", code=1).err
    )


@pytest.mark.parametrize("workers", ["", "  agents: {during: train, command: sleep 600}"])
def test_parameters_that_move_to_defaults_and_back_keep_their_results(project, workers):
    def with_top(top):
        train = "  train: {command: 'echo {args}; sleep 1'}"
        project.grid("\n".join([top, "experiments: {a: {}}", "stages:", train, workers]))
        return set(project.states().values())

    with_top("params: {lr: 1, wd: 2}")
    project.snakemake()
    assert with_top("defaults: {lr: 1, wd: 2}") == {"done"}
    project.expgrid("table", code=None)
    assert with_top("defaults: {lr: 1, wd: 2, new: 3}") == {"done"}
    project.expgrid("table", code=None)
    assert with_top("params: {lr: 1, wd: 2, new: 3}") == {"done"}
    with_top("params: {lr: 1, wd: 2, new: 3}\nreplicas: 2")
    project.snakemake()
    assert with_top("defaults: {lr: 1, wd: 2, new: 3}\nreplicas: 2") == {"done"}


def test_a_result_keeps_the_value_that_it_ran_with(project):
    project.grid(GRID)
    project.edit("experiments: {", "experiments: {b: {params: {lr: 1, dropout: 0.5}}, ")
    project.snakemake()
    own = project.dir("train/b.0")
    project.edit("experiments:", "defaults: {dropout: 0.5, norm: true}\nreplicas: 2\nexperiments:")
    assert (
        "defaults.dropout: is new; earlier results count as having 0.5" in project.snakemake().err
    )
    assert project.dir("train/b.0") == own

    project.edit("norm: true", "norm: false")
    assert set(project.states().values()) == {"waiting"}
    assert "Kept 0 results" in project.expgrid("accept", "train").out
    project.edit(", norm: false", "")
    assert "Kept 0 results" in project.expgrid("accept", "train").out
    assert [project.states()[f"train/a.{n}"] for n in (0, 1)] == ["done", "waiting"]
    project.expgrid("reset", "train/b.0")
    assert project.states()["train/b.0"] == "waiting"


def test_a_failure_with_the_value_spelt_out_displaces_no_finished_result(project):
    project.grid("""
        experiments: {a: {}, b: {params: {dropout: 0.5}}}
        stages: {train: {command: "set -- {args}; [ $# = 0 ]"}}
    """)
    project.snakemake(code=1)
    project.edit("experiments:", "defaults: {dropout: 0.5}\nexperiments:")
    assert set(project.states().values()) == {"done"}


@pytest.mark.parametrize(
    ("before", "after", "is_kept"),
    [
        ("train {args:hydra}", "train {args:hydra}", True),
        ("train -x", "train --drop-out {drop_out} -x", True),
        ("train; end", 'train \\\n  --drop_out="{drop_out}"; end', True),
        ("train", "train drop_out={drop_out}", True),
        ("train", {"command": "train", "env": {"DROP_OUT": "{drop_out}"}}, True),
        ("train -p 0.1", "train -p {drop_out}", True),
        ("train", "train --other {drop_out}", False),
        ("train5", "train --drop_out {drop_out}5", False),
        ("train", "train {drop_out}", False),
    ],
)
def test_the_forms_in_which_it_stays_out_of_the_version(tmp_path, before, after, is_kept):
    def version(stage, **more):
        stages = {"train": stage if isinstance(stage, dict) else {"command": stage}}
        return versions(tmp_path, json.dumps({"experiments": {"a": {}}, "stages": stages, **more}))

    defaults = {"drop_out": "0.1"}
    assert (version(before) == version(after, defaults=defaults)) == is_kept
    other = version(after, defaults=defaults, params={"drop_out": "0.2"})
    assert other not in (version(before), version(after, defaults=defaults))
