"""From what commands wrote to runs.csv and summary.csv."""

import csv
import io
import json
import statistics

import pytest

from expgrid.report.csv_text import to_csv
from expgrid.report.measurements import Measurements
from expgrid.report.results import runs_csv, summary_csv

CONLL = """\
Metric     | Precision |    Recall |  F1 Score | AligndAcc
-----------+-----------+-----------+-----------+-----------
Tokens     |     99.90 |     99.80 |     99.85 |
UPOS       |     95.10 |     95.00 |     95.05 |     95.20
LAS        |     80.10 |     79.90 |     80.00 |     80.12
"""


def one_stage(settings="", replicas=1, report="{}"):
    return f"""
        replicas: {replicas}
        experiments: {{a: {{}}}}
        stages: {{eval: {{command: evaluate, {settings}}}}}
        report: {report}
    """


def tables(staged):
    """The rows of runs.csv, and those of summary.csv by metric."""
    measurements = Measurements(staged.open().plan())
    runs, summary = (
        list(csv.DictReader(io.StringIO(write(measurements)))) for write in (runs_csv, summary_csv)
    )
    return runs, {row["metric"]: row for row in summary}


def test_only_finite_numbers_are_averaged_and_the_rest_are_named(stage):
    written = [
        *('{"acc": 1}', '{"acc": 2.5}', '\ufeff{"acc": 7e0}', '{"acc": NaN}', '{"acc": 1e999}'),
        *('{"acc": null}', '{"other": 1}', None, '{"acc": 0.', '{"acc": "high"}', '{"acc": true}'),
    ]
    staged = stage(one_stage(replicas=len(written) + 2))
    staged.fail("eval/a.11", metrics={"acc": 100})
    staged.finish("eval/a.[0-9]", lambda run: written[run.replica])
    staged.finish("eval/a.10", written[10])
    runs, summary = tables(staged)

    acc = summary["acc"]
    assert (acc["n"], acc["expected"]) == ("3", "13")
    assert float(acc["mean"]) == 3.5
    assert float(acc["std"]) == pytest.approx(statistics.stdev([1, 2.5, 7]))
    counts, _, cause = acc["note"].partition("; eval/a.8: ")
    assert counts == "1 NaN; 1 infinite; 3 missing; 3 malformed; 1 failed; 1 waiting"
    assert cause.startswith("metrics.json is malformed")
    shown = ["1", "2.5", "7.0", "NaN", "inf", "null", "", "", "", "high", "true", "", ""]
    assert [run["acc"] for run in runs] == shown
    assert "acc missing" in runs[6]["note"]
    assert "metrics.json is malformed" in runs[8]["note"]
    assert runs[11]["note"] == "eval failed (exit)"


def test_one_replica_has_no_deviation_and_text_has_no_summary(stage):
    staged = stage(one_stage())
    staged.finish("*", {"acc": 1, "best": "epoch3.pt", "lost": None, "dev": {"loss": 2}})
    runs, summary = tables(staged)
    assert runs[0]["best"] == "epoch3.pt"
    assert {name: (row["mean"], row["std"]) for name, row in summary.items()} == {
        "acc": ("1.0", ""),
        "dev.loss": ("2.0", ""),
        "lost": ("", ""),
    }


@pytest.mark.parametrize(
    ("text", "acc", "note"),
    [
        ('{"acc": 1}\n{"acc": 2}\n', "2", ""),
        ('{"acc": 1}\n{"acc": 2', "", "malformed"),
        ("[1, 2]", "", "not a JSON object"),
        ('{"a.b": 1, "a": {"b": 2}}', "", "repeats"),
        ("[" * 100_000, "", "malformed"),
    ],
    ids=["lines", "torn line", "list", "ambiguous", "deep"],
)
def test_forms_of_the_metrics_file(stage, text, acc, note):
    staged = stage(one_stage(report="{metric: acc}"))
    staged.finish("*", text)
    (run,), _ = tables(staged)
    assert run["acc"] == acc
    assert note in run["note"] if note else run["note"] == ""


def test_a_grid_with_no_metric_has_an_empty_summary(stage):
    staged = stage(one_stage())
    staged.finish()
    (run,), summary = tables(staged)
    assert (run["state"], run["note"], summary) == ("done", "", {})


def test_a_name_is_prefixed_only_where_it_is_ambiguous(stage):
    staged = stage()
    staged.finish("train/*", {"loss": 1, "epochs": 2})
    staged.finish("eval/*", {"loss": 3, "acc": 4, "train": {"loss": 5}, "lang": 6, "model": 7})
    run = tables(staged)[0][0]
    expected = {"train.loss": "1", "epochs": "2", "eval.loss": "3", "acc": "4"}
    expected |= {"eval.train.loss": "5", "eval.lang": "6", "model": "7"}
    assert run.items() >= (expected | {"lang": "de", "params.model": "base"}).items()


def test_the_main_metric_shows_with_no_replicas_until_it_is_reported(stage):
    staged = stage()
    staged.finish("train/*", {"loss": 1})
    acc = tables(staged)[1]["acc"]
    assert (acc["n"], acc["expected"], acc["note"]) == ("0", "3", "3 waiting")


def test_a_task_that_replicas_share_is_one_measurement(stage):
    staged = stage(one_stage("per: [experiment]", replicas=3))
    staged.finish("*", {"words": 9})
    words = tables(staged)[1]["words"]
    assert (words["n"], words["expected"], words["std"]) == ("1", "1", "")


@pytest.mark.parametrize(("edited", "is_noted"), [("train/*.2", True), ("eval/*", False)])
def test_replicas_that_ran_different_scripts_are_noted(stage, edited, is_noted):
    """One script for both stages, edited between them, leaves the replicas alike."""
    staged = stage()
    for pattern in ("train/*.2", "train/*", "eval/*"):
        metrics = {"acc": 1} if pattern == "eval/*" else None
        staged.finish(pattern, metrics, scripts={"main.py": "new" if pattern == edited else "old"})
    note = tables(staged)[1]["acc"]["note"]
    assert note == ("replicas ran different scripts: main.py" if is_noted else "")


def test_the_last_match_in_standard_output_counts_however_far_back(stage):
    patterns = r"metrics: {acc: 'acc=(\S+)', early: '^first (\d+)$', none: 'x=(\d)'}"
    staged = stage(one_stage(patterns))
    filler = "progress 12%\r" * 20_000 + "z" * 100_000 + "first 8\n"
    staged.finish(stdout=f"first 7\r\nacc=1\n{filler}\x1b[32macc=0.25\x1b[0m\n")
    (run,), summary = tables(staged)
    assert (run["acc"], run["early"], run["none"]) == ("0.25", "7", "")
    assert run["note"] == "eval: none missing from standard output"
    assert summary["none"]["note"] == "1 missing"


def test_a_pattern_that_catches_no_number_is_malformed(stage):
    staged = stage(one_stage(r"metrics: {acc: 'acc=(\S+)'}"))
    staged.finish(stdout="acc=0.9, loss=1\n")
    assert tables(staged)[1]["acc"]["note"] == "1 malformed"


def test_output_from_before_a_crash_does_not_count(stage):
    staged = stage(one_stage(r"metrics: {acc: 'acc=(\S+)'}"))
    staged.finish(stdout="acc=1\nsecond attempt\n", log_offsets={"stdout.log": 6, "stderr.log": 0})
    record = staged.record("eval/a.0")
    record["history"].insert(0, record["history"][0] | {"outcome": "exit"})
    staged.write("results/eval/a.0/record.json", json.dumps(record))
    assert tables(staged)[0][0]["acc"] == ""


@pytest.mark.parametrize(
    ("settings", "written"),
    [
        ("metrics: conll18", {"stdout": CONLL.replace("80.00", "1") + CONLL + "log\n" * 4060}),
        ("metrics: conll18", {"stdout": CONLL.replace("\n", "\r\n").rstrip()}),
        ("", {"stdout": f"loading\n{CONLL}bye\n"}),
        ("", {"metrics": CONLL}),
    ],
    ids=["last, across two chunks", "CRLF", "unasked", "in the file"],
)
def test_the_conll_2018_table(stage, settings, written):
    staged = stage(one_stage(settings))
    staged.finish(**written)
    (run,), _ = tables(staged)
    expected = {"LAS": "80.0", "LAS.precision": "80.1", "LAS.recall": "79.9", "Tokens": "99.85"}
    assert run.items() >= (expected | {"UPOS.aligned_accuracy": "95.2", "note": ""}).items()
    assert "Tokens.aligned_accuracy" not in run


def test_a_missing_conll_table_is_explained(stage):
    staged = stage(one_stage("metrics: conll18"))
    staged.finish(stdout="LAS F1 Score: 80.00\n")
    assert "--verbose" in tables(staged)[0][0]["note"]


def test_no_cell_becomes_a_formula_and_numbers_stay_as_typed():
    formulas = ["=1+1", " =x", "+x", "-x", "@x", "\tx", "\uff1dx"]
    values = ["-1.10", "+1e-4", "010", "a=b", 'say "x", y']
    text = to_csv(["=h"], ([cell] for cell in (*formulas, *values, "a\r=b")))
    cells = [cell for (cell,) in csv.reader(io.StringIO(text, newline=""))]
    assert cells == ["'=h", *(f"'{text}" for text in formulas), *values, "a\n=b"]


def test_each_worker_has_its_own_column_and_counts_only_if_its_trainer_is_done(stage):
    staged = stage("""
        replicas: 2
        experiments: {a: {}}
        stages:
          train: {command: train}
          actor: {during: train, copies: 2, command: "act {copy}"}
    """)
    staged.finish("train/a.0")
    staged.fail("train/a.1")
    staged.finish("actor/*.0", {"reward": 1})
    staged.finish("actor/*.1", {"reward": 2})
    runs, summary = tables(staged)
    assert [(r["actor.0.reward"], r["actor.1.reward"]) for r in runs] == [("1", "2"), ("", "")]
    assert summary["actor.1.reward"]["note"] == "1 failed"
