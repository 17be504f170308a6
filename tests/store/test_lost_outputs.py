"""A result loses files that other tasks need, by a purge or by `expgrid gc --outputs`."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from expgrid.store import outputs, verdict
from report.staging import Staged

GRID = """
    replicas: 1
    experiments: {a: {}}
    stages:
      prepare:
        per: []
        command: TRACE_prepare; mkdir {dir}/data; echo 1 > {dir}/data/de; echo 2 > {dir}/data/es
        outputs: [data/*]
      train:
        command: TRACE; cat {prepare}/data/* > {dir}/model
        outputs: [model]
"""


def finish(staged, task, contents):
    """With these files, and the verdict that a runner would give."""
    (unit,) = staged._prepared(task)
    execution = unit.execution
    for name, text in contents.items():
        staged.write(f"{execution.out}/{name}", text)
    verdict.conclude(execution, execution.record(), execution.task(), "done")
    assert execution.state() == "done"
    return execution


def files_of(execution):
    out = Path(execution.out)
    return sorted(str(path.relative_to(out)) for path in out.rglob("*") if not path.is_dir())


@pytest.fixture
def staged(tmp_path):
    return Staged(tmp_path / "my project", GRID)


def test_no_task_starts_on_half_its_data_and_the_advice_retrains_nothing(project):
    project.grid(GRID)
    project.snakemake()
    (project.dir("prepare/all") / "data/es").unlink()
    assert "refused" not in project.expgrid("check").out
    project.edit("replicas: 1", "replicas: 2")

    said = project.snakemake(code=1).err
    assert "  prepare/all: data/es\n" in said
    assert project.starts() == ["a.0", "prepare:all"]
    assert "data/es" in project.expgrid("run", "train/a.1", code=1).err

    program, *words = shlex.split(said.splitlines()[-1])
    assert [program, *words] == ["expgrid", "remake", "prepare/all"]
    project.expgrid(*words)
    assert "1 with lost files" in project.snakemake().err
    assert project.starts() == ["a.0", "a.1", "prepare:all", "prepare:all"]
    assert (project.dir("train/a.1") / "model").read_text() == "1\n2\n"
    assert "prepare: made again after its files were lost" in project.table("runs")[0]["note"]
    assert "1 scratch folder" in project.expgrid("gc", "--yes").out


def test_a_purge_while_it_waits_stops_a_task_too(project):
    project.grid(f"{GRID}      eval: {{command: 'TRACE_eval; ls {{train}} {{prepare}}'}}\n")
    project.edit("> {dir}/model", "> {dir}/model; rm {prepare}/data/de")
    assert "prepare/all has lost data/de; run `expgrid remake`" in project.snakemake(code=1).err
    assert project.starts() == ["a.0", "prepare:all"]
    assert project.expgrid("remake").out.startswith("prepare/all: to be made again\n1 task will")


def test_a_folder_of_many_files_keeps_the_record_small_and_names_what_is_gone(staged):
    staged.edit("[data/*]", "[data, 'data/**']")
    execution = finish(staged, "prepare/*", {f"data/{n % 7}/{n}": "" for n in range(300)})
    assert execution.record()["outputs"] == {"data": 300, "data/**": 300}
    assert outputs.lost(execution, ["data"]) == []

    Path(execution.out, "data/3/10").rename(Path(execution.out, "data/cache"))
    assert outputs.lost(execution, ["data", "data/**"]) == ["data/3/10"]
    Path(execution.out, "data/cache").unlink()
    Path(execution.file("outputs.json")).unlink()
    assert outputs.lost(execution, ["data"]) == ["1 of the 300 files of data"]


def test_only_what_was_declared_then_and_still_is_counts(staged):
    execution = finish(staged, "prepare/*", {"data/de": "", "notes": ""})
    Path(execution.out, "notes").unlink()
    assert outputs.lost(execution, ["data/*", "notes"]) == []
    Path(execution.out, "data/de").unlink()
    assert "prepare/all: data/de" in staged.expgrid("check").out
    staged.edit("outputs: [data/*]", "")
    assert "refused" not in staged.expgrid("check").out


def test_a_record_of_an_earlier_release_is_checked_by_its_patterns(staged):
    execution = finish(staged, "prepare/*", {"data/de": ""})
    record = {key: value for key, value in execution.record().items() if key != "outputs"}
    Path(execution.file("record.json")).write_text(json.dumps(record))
    assert outputs.lost(execution, ["data/*", "declared later"]) == []
    shutil.rmtree(execution.out)
    assert outputs.lost(execution, ["data/*"]) == ["data/*"]


@pytest.mark.parametrize(("declared", "named"), [("[data]", "data"), ("[]", "all of its files")])
def test_a_task_of_which_only_folders_are_left_is_made_again_in_place(staged, declared, named):
    staged.edit("[data/*]", declared)
    prepare = finish(staged, "prepare/*", {"data/de": ""})
    staged.finish("train/*")
    for path in [path for path in Path(prepare.path).rglob("*") if path.is_file()]:
        path.unlink()
    staged.edit("replicas: 1", "replicas: 2")
    assert f"prepare/all: {named}\n" in staged.expgrid("check").out
    staged.expgrid("remake", "prepare")
    assert finish(staged, "prepare/*", {"data/de": ""}).key == prepare.key
    assert staged.states() == {"prepare/all": "done", "train/a.0": "done", "train/a.1": "waiting"}


def test_remake_leaves_whole_results_and_live_readers_alone(staged):
    prepare = finish(staged, "prepare/*", {"data/de": "", "data/es": ""})
    assert "has all its outputs" in staged.expgrid("remake", "prepare").out
    staged.keep_running("train/*")
    Path(prepare.out, "data/es").unlink()
    assert "train/a.0 may be reading" in staged.expgrid("remake", "prepare", code=1).err
    assert files_of(prepare) == ["data/de"]


def test_gc_prunes_what_nothing_needs_and_keeps_records_logs_and_metrics(staged, tmp_path):
    staged.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train: {command: train, metrics: "run*/scores.json", curves: history.csv}
          eval: {command: "evaluate {train}"}
    """)
    kept = {"history.csv": "step,loss\n1,2\n", "run1/scores.json": '{"acc": 7}', "train.log": ""}
    trains = [finish(staged, f"train/a.{n}", kept | {"ckpt/model": "1"}) for n in range(3)]
    staged.write(tmp_path / "elsewhere/corpus", "")
    Path(trains[0].out, "data").symlink_to(tmp_path / "elsewhere")
    Path(trains[0].out, "ckpt").chmod(0o500)
    staged.finish("eval/a.0")
    staged.keep_running("eval/a.1")
    states = staged.states()

    assert 'did you mean "train"?' in staged.expgrid("gc", "--outputs", "trian", code=1).err
    said = staged.expgrid("gc", "--outputs", "train").out
    assert "still to run: train/a.1, train/a.2." in said
    assert "ckpt/model" in files_of(trains[0])
    assert (
        "Deleted the outputs of 1 task" in staged.expgrid("gc", "--outputs", "train", "--yes").out
    )
    assert [len(files_of(train)) for train in trains] == [3, 4, 4]
    assert files_of(trains[0]) == sorted(kept)
    assert (tmp_path / "elsewhere/corpus").exists()
    assert staged.states() == states
    staged.expgrid("table")
    assert [row["acc"] for row in staged.table("runs")] == ["7"] * 3

    staged.expgrid("reset", "eval/a.0")
    assert "train/a.0: the files that `expgrid gc --outputs` deleted" in staged.expgrid("check").out
