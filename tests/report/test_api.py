"""expgrid.load"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import expgrid
from expgrid.errors import UserError
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store import caches
from expgrid.store.code_archive import CodeArchive

pytestmark = pytest.mark.filterwarnings("error")

GRID = """
    axes: {lang: [no, NA], release: ["1.10", "1.1"]}
    replicas: 2
    params: {code: nan, id: 12345678901234567890123}
    experiments:
      base: {params: {width: wide}}
      net: {params: {width: 8, seed2: 9007199254740993}, sweep: {lr: [1e-3, 0.10]}}
    stages:
      prepare: {per: [lang], command: "prepare {lang}"}
      train: {command: "train {release} {args}", resources: {gpus: 2}}
"""
WITH_FILES = """
    replicas: 2
    experiments: {a: {}}
    stages:
      train: {command: train, inputs: [data, "!*.log"]}
      eval: {command: evaluate, inputs: [data]}
    report: {metric: acc}
"""


def scores(run):
    return {"acc": len(run.variant) + run.replica / 3, "best": "010.pt"}


def with_code(staged, **texts):
    """Writes the files, and returns what an attempt that used them has on record."""
    archive = CodeArchive(str(staged.root / "results"))
    used = []
    for name, text in texts.items():
        staged.write(f"{name}.py", text)
        used.append((f"{name}.py", archive.keep(text.encode())))
    return {"code": [archive.add_use({"files": used})]}


def handed_over(staged, *, links=True):
    """The project as a colleague gets it: the results and the grid file."""
    copy = staged.root.parent / "copy"
    shutil.rmtree(copy, ignore_errors=True)
    for name in ("config", "results" if links else "results/store"):
        shutil.copytree(staged.root / name, copy / name, symlinks=True)
    return copy


def load_warned(root, pattern, **options):
    with pytest.warns(expgrid.ResultsWarning) as caught:
        results = expgrid.load(root, **options)
    assert {warning.filename for warning in caught} == {__file__}
    assert results.notes == [str(warning.message) for warning in caught]
    assert pattern in " ".join(results.notes)
    return results


def state_of(root):
    return {path: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in root.rglob("*")}


@pytest.fixture
def finished(stage):
    staged = stage(GRID)
    staged.finish("prepare/*", {"words": 7})
    staged.fail("train/base.no.1.1.0")
    staged.finish("train/*", scores)
    return staged


@pytest.fixture
def with_files(stage):
    staged = stage(WITH_FILES)
    staged.write("data/x", "first")
    staged.write("data/x.log", "")
    code = with_code(staged, train="a = 1", util="b = 1")
    staged.finish("train/*", **code)
    staged.finish("eval/*", {"acc": 1}, **code)
    return staged


def test_runs_has_the_columns_of_the_csv_with_numbers_as_numbers_and_axes_as_text(finished):
    finished.expgrid("table")
    runs = expgrid.load(finished.root).runs
    written = finished.table("runs")
    assert list(runs.columns) == list(written[0])
    for column in ("lang", "release", "code", "id", "width", "state", "run", "note"):
        assert list(runs[column]) == [row[column] for row in written]
    assert (set(runs.lang), set(runs.release)) == ({"no", "NA"}, {"1.10", "1.1"})
    assert set(runs.lr.dropna()) == {0.001, 0.1}
    assert set(runs.seed2.dropna()) == {9007199254740993}
    assert set(runs.best.dropna()) == {"010.pt"}
    assert (runs.acc.dtype, runs.replica.dtype) == ("float64", "int64")
    assert list(runs.run[runs.acc.isna()]) == ["base.no.1.1.0"]


def test_a_parameter_is_text_if_it_is_quoted_or_a_number_would_merge_two_variants(stage):
    staged = stage("""
        params: {python: "3.10"}
        experiments:
          a: {params: {lr: 1e-3}, sweep: {release: [1.1, 1.10]}}
          b: {params: {lr: 0.001, release: 2}}
        stages: {train: {command: "train {args}"}}
    """)
    staged.finish()
    assert expgrid.load(staged.root).runs[["python", "release", "lr"]].to_dict("list") == {
        "python": ["3.10"] * 3,
        "release": ["1.1", "1.10", "2"],
        "lr": [0.001] * 3,
    }


def test_the_summary_the_csv_file_and_the_table_are_one_aggregation_of_runs(finished):
    table = finished.expgrid("table", "--metric", "acc", "--format", "csv").out
    results = expgrid.load(finished.root)
    keys = ["experiment", "variant", "lang", "release"]
    written = (finished.root / "results/tables/summary.csv").read_text()
    assert results.summary.to_csv(index=False) == written

    acc = results.summary.query("metric == 'acc'").set_index(keys)
    own = results.runs.groupby(keys, sort=False).acc.agg(mean="mean", std="std", n="count")
    pd.testing.assert_frame_equal(acc[["mean", "std", "n"]], own, check_exact=True)
    shown = pd.read_csv(io.StringIO(table), keep_default_na=False, dtype=str).set_index(
        ["variant", "lang"]
    )
    means = acc.xs("1.10", level="release").droplevel("experiment")["mean"]
    assert shown["1.10 mean"].map(float).to_dict() == means.to_dict()
    assert set(results.summary.query("metric == 'words'").n) == {1}  # the replicas share it


def test_tasks_tells_where_and_when_each_ran_and_what_it_cost(stage):
    staged = stage(GRID)
    staged.finish("prepare/*", started=1_700_000_000, seconds=1800, host="login")
    staged.fail("train/base.no.1.10.0")
    staged.keep_running("train/base.no.1.10.1")
    tasks = expgrid.load(staged.root).tasks.set_index("task")

    done = tasks.loc["prepare/no"]
    assert (done.state, done.host, done.hours, done.gpu_hours) == ("done", "login", 0.5, 0)
    assert done.started == pd.Timestamp("2023-11-14 22:13:20Z")
    assert done.ended - done.started == pd.Timedelta("30min")
    assert os.path.samefile(done.folder, staged.root / "results/prepare/no/out")
    assert list(tasks.loc["train/base.no.1.10.0", ["state", "reason"]]) == ["failed", "exit"]
    assert tasks.state["train/base.no.1.10.1"] == "running"
    assert pd.isna(tasks.ended["train/base.no.1.10.1"])
    assert tasks.loc["train/base.NA.1.1.0", ["folder", "started", "host"]].isna().all()
    assert tasks.gpu_hours.sum() == pytest.approx(4, abs=0.1)
    assert not tasks.outdated.any(skipna=False)


def test_tasks_that_share_a_result_have_its_cost_once(stage):
    staged = stage("""
        experiments: {a: {}, b: {params: {unused: 1}}}
        stages: {train: {command: train, resources: {gpus: 1}}}
    """)
    staged.finish()
    tasks = expgrid.load(staged.root).tasks
    assert (list(tasks.state), list(tasks.gpu_hours)) == (["done", "done"], [1, 0])


def test_curves_are_in_long_form_also_of_running_tasks(stage):
    staged = stage("""
        axes: {lang: [no], step: ["1.10"]}
        replicas: 3
        experiments: {a: {}}
        stages: {train: {command: "train {lang} {step}", curves: metrics.json}}
    """)
    log = '{"step": 1, "loss": 3}\n{"step": 2, "loss": 2}\n'
    staged.finish("*.0", log)
    staged.keep_running("*.1", metrics=log[:-6])
    staged.finish("*.2")
    with pytest.warns(expgrid.ResultsWarning, match="1.10.2: metrics.json is missing") as caught:
        curves = expgrid.load(staged.root).curves
    assert caught[0].filename == __file__
    assert curves.iloc[0].to_dict() == {
        **{"experiment": "a", "variant": "a", "lang": "no", "axis.step": "1.10", "replica": 0},
        **{"run": "a.no.1.10.0", "stage": "train", "task": "train/a.no.1.10.0"},
        **{"step": 1, "metric": "loss", "value": 3},
    }
    assert curves[["replica", "step", "value"]].values.tolist() == [[0, 1, 3], [0, 2, 2], [1, 1, 3]]


def test_the_manuals_example_runs_and_names_every_column(stage, monkeypatch):
    staged = stage()
    staged.finish("train/*", '{"step": 1, "loss": 3}\n{"step": 2, "loss": 2}\n')
    staged.finish("eval/*", lambda run: {"acc": run.replica})
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    monkeypatch.chdir(staged.root)
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], made := {})
    assert made["means"].loc["net", "eu"] == 1
    assert list(made["losses"]["net.eu.0"]) == [3, 2]
    assert made["cost"].to_dict() == pytest.approx({"train": 18, "eval": 0})
    for name in ("tasks", "curves"):
        documented = re.findall(r"`(\w+)`", re.search(rf"^\| `{name}` (.*)", page, re.M)[1])
        assert documented == [c for c in getattr(made["results"], name) if c != "lang"]


def test_before_any_launch_the_frames_have_their_columns(stage):
    staged = stage(GRID)
    results = load_warned(staged.root, "There are no results in")
    assert (len(results.runs), len(results.tasks)) == (24, 26)
    assert (len(results.summary), len(results.curves)) == (0, 0)
    assert (results.summary["mean"].dtype, results.curves["value"].dtype) == (float, float)
    assert not (staged.root / "results").exists()


def test_the_grid_file_is_found_from_the_project(finished):
    (finished.root / "config/config.yaml").rename(finished.root / "other.yaml")
    finished.write("config/sites.yaml", "not: [a site")
    assert "25 of 26 tasks done" in repr(expgrid.load(str(finished.root), "other.yaml"))
    with pytest.raises(UserError, match=r"config/config.yaml: not found"):
        expgrid.load(finished.root)


def test_an_unreadable_file_is_named_wherever_its_absence_shows(stage):
    staged = stage(GRID)
    staged.finish("prepare/*")
    staged.finish("train/base.no.1.1.0", '{"acc": 0.')
    cause = "metrics.json is malformed"
    for words in ([], ["--metric", "acc"]):
        assert f"train/base.no.1.1.0: {cause}" in staged.expgrid("table", *words, code=1).err
    staged.finish("train/*", scores)
    for form in ("text", "markdown", "latex", "csv"):
        assert f"train/base.no.1.1.0: {cause}" in staged.expgrid("table", "--format", form).out
    assert (
        f"train/base.no.1.1.0: {cause}" in (staged.root / "results/tables/report.html").read_text()
    )
    results = expgrid.load(staged.root)
    with pytest.warns(expgrid.ResultsWarning, match=cause) as caught:
        frames = [results.runs, results.summary]
    assert caught[0].filename == __file__
    assert [frame.note.str.contains(cause).sum() for frame in frames] == [1, 1]


def test_it_writes_nothing_and_starts_nothing(with_files, monkeypatch):
    with_files.edit("replicas: 2", "replicas: 4")
    with_files.submit("train/a.2")
    with_files.keep_running("train/a.3")
    submission = with_files.root / "results/train/a.2/submission.json"
    shutil.copy(submission, with_files.root / "results/train/a.3")
    with_files.write("train.py", "a = 2")
    for kept in with_files.root.glob("results/store/.code/files/*"):
        kept.write_text("damaged")
    monkeypatch.setattr(caches, "_SETTLED_NANOSECONDS", -(10**9))  # so that there is news to cache
    monkeypatch.setattr(subprocess, "Popen", None)
    before = state_of(with_files.root)

    results = load_warned(with_files.root, "outdated")
    assert list(results.runs.state) == ["done", "done", "queued", "running"]
    assert (len(results.summary), len(results.tasks), len(results.curves)) == (1, 8, 0)
    assert state_of(with_files.root) == before


def test_an_outdated_result_is_never_shown_as_current(with_files):
    assert not expgrid.load(with_files.root).tasks.outdated.any(skipna=False)
    (with_files.root / "util.py").unlink()  # one file among others is an edit
    results = load_warned(with_files.root, "4 finished tasks outdated by changes to util.py")
    assert results.tasks.outdated.all(skipna=False)
    assert set(results.tasks.changed) == {"util.py"}
    assert {*results.runs.note, *results.summary.note} == {"outdated: util.py"}

    with_files.write("data/x", "second")
    assert load_warned(with_files.root, "4 results from before an edit").runs.acc.isna().all()
    results = load_warned(with_files.root, "not yet accepted", with_unaccepted=True)
    assert list(results.runs.acc) == [1, 1]


def test_a_colleague_needs_neither_code_nor_data(with_files):
    table = with_files.expgrid("table").out
    own = expgrid.load(with_files.root)
    copy = handed_over(with_files)
    before = state_of(copy)

    results = load_warned(copy, "cannot be seen: data, train.py, util.py.")
    pd.testing.assert_frame_equal(results.runs, own.runs)
    pd.testing.assert_frame_equal(results.summary, own.summary)
    assert results.tasks.outdated.isna().all()
    with_files.root = copy
    assert with_files.expgrid("table").out == f"{table}\n{results.notes[0]}\n"
    assert state_of(copy) == before
    (copy / "results/train/a.0/out/metrics.json").write_text('{"step": 1, "loss": 3}\n' * 2)
    assert results.notes[0] in with_files.expgrid("plot", "loss", "-o", "a.svg").err
    assert "matches no file" in with_files.expgrid("check", code=1).err


@pytest.mark.parametrize("links", [True, False])
def test_a_colleague_sees_only_the_results_of_the_latest_data(with_files, links):
    def accuracies():
        refresh_links_and_tables(with_files.open())
        runs = load_warned(handed_over(with_files, links=links), "cannot be seen").runs
        return list(runs.acc.fillna(0))

    with_files.write("data/x", "second")
    with_files.finish("train/a.0")
    with_files.finish("eval/a.0", {"acc": 2})
    assert accuracies() == [2, 0]
    with_files.write("data/x", "third")
    with_files.finish("train/a.1")
    with_files.finish("eval/a.1", {"acc": 3})
    with_files.expgrid("accept")
    assert accuracies() == [2, 3]
    if links:
        with_files.write("data/x", "first")
        assert accuracies() == [1, 1]


def test_a_colleague_with_the_code_alone_has_it_checked(stage):
    staged = stage(WITH_FILES)
    staged.write("data/x", "first")
    read = CodeArchive(str(staged.root / "results")).add_use({"files": [("vocab.txt", "0")]})
    staged.finish("train/*", code=[read, *with_code(staged, train="a = 1")["code"]])
    copy = handed_over(staged)
    (copy / "train.py").write_text("a = 1")
    assert len(load_warned(copy, "cannot be seen: data, vocab.txt.").notes) == 1
    (copy / "train.py").write_text("a = 2")
    load_warned(copy, "2 finished tasks outdated by changes to train.py (")


def test_a_colleague_is_told_of_results_from_older_code_than_the_latest(with_files):
    with_files.edit("replicas: 2", "replicas: 3")
    edited = with_code(with_files, train="a = 2", util="b = 1  # only a comment")
    for pattern in ("train/*", "eval/*"):
        with_files.finish(pattern, seconds=1, **edited)
    results = load_warned(
        handed_over(with_files), "4 finished tasks outdated by changes to train.py ("
    )
    assert list(results.tasks.outdated.fillna(False)) == [True, True, False] * 2


def test_beside_a_launch_and_then_on_a_read_only_copy(project):
    project.write("data/x", "1")
    project.write("train.py", "import sys\nprint('acc', sys.argv[1])\n")
    project.grid(r"""
        experiments: {quick: {params: {do: "true"}}, slow: {params: {do: hold}}}
        stages:
          train:
            command: TRACE; {python} train.py 0.5; {do:raw}
            inputs: [data]
            metrics: {acc: 'acc (\S+)'}
    """)
    launch = project.start()
    launch.wait_for_text("train/quick.0 done in")
    launch.wait_for_text("train/slow.0 running on")
    runs = expgrid.load(project.root).runs
    assert runs[["state", "acc"]].fillna(0).values.tolist() == [["done", 0.5], ["running", 0]]
    project.release()
    launch.finish()

    # Snakemake's own Slurm plugin has imported pandas by then, whatever the executor.
    snakefile = project.root / "workflow/Snakefile"
    snakefile.write_text(f"import sys\nsys.modules['pandas'] = None\n{snakefile.read_text()}")
    assert "2 done, 0 to run" in project.snakemake().text

    copy = handed_over(project)
    subprocess.run(["chmod", "-R", "a-w", copy], check=True)
    # Root writes anywhere, unless it gives that up.
    as_reader = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)
    code = """if True:
        import expgrid, expgrid.cli, os, sys, json
        assert "pandas" not in sys.modules and not os.access("results", os.W_OK)
        print(json.dumps(list(expgrid.load().summary["mean"])))
        sys.exit(expgrid.cli.main(["table"]))
    """
    done = subprocess.run(
        [*as_reader, sys.executable, "-c", code], cwd=copy, capture_output=True, text=True
    )
    subprocess.run(["chmod", "-R", "u+w", copy], check=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout.splitlines()[0]) == [0.5, 0.5]
    assert done.stdout.endswith("cannot be seen: data, tools.sh, train.py.\n")


def test_the_runner_does_without_pandas():
    modules = "expgrid.runner.supervisor, expgrid.runner.forkserver, expgrid.backends.local.node"
    code = f"import sys, {modules}; sys.exit('pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
