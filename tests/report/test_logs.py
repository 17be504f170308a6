"""The files that trainers write, as `metrics` and as `curves`."""

import json
import math
import os
import sys
from functools import partial
from pathlib import Path

import pytest

import expgrid
from expgrid.errors import UserError
from expgrid.report.readers import standard_output
from harness.grids import load
from report.reading import OneTask
from report.real_logs import LOGS, assert_is_read, copied

SAMPLES = Path(__file__).parent / "samples"
EVENTS = "lightning/tensorboard/version_0/*"


@pytest.fixture
def task(tmp_path):
    return partial(OneTask, tmp_path / "my [project]")


def lines(*rows):
    return "".join(f"{json.dumps(row)}\n" for row in rows)


@pytest.mark.parametrize("log", LOGS)
def test_what_the_real_libraries_wrote(tmp_path, log):
    assert_is_read(tmp_path, SAMPLES, log)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.csv", "step,val_acc,loss\n9,0.8,\n9,,0.4\n"),
        ("m.csv", "\ufeffstep;val_acc;loss\r\n9;0,8;\r\n9;;0.4\r\n;;\r\n\r\n"),
        ("m.CSV", "   step,  val_acc,  loss\n      9,      0.8,   0.4"),
        ("m.csv", '"step","val_acc","loss"\n"9","0.8","0.4"\n'),
        ("m.csv", ",step,val_acc,loss,\n0,9,0.8,0.4,\n"),
        ("m.csv", "step,val_acc,loss\n9,0.8,0.9,0.7,1\nstep,val_acc,loss\n9,0.8,0.4\n"),
        ("progress.txt", "step\tval_acc\tloss\n9\t0.8\t\n9\t\t0.4\n"),
        ("m.jsonl", lines({"step": 9, "val_acc": 0.8}, {"val_acc": None, "loss": 0.4})),
        ("m.jsonl", '{"step": 9, "val_acc": 0.8}\n{"step": 1, "lo\n{"loss": 0.4}'),
        ("m.json", '[{"step": 9, "val_acc": 0.8, "loss": 1}, {"val_acc": "", "loss": 0.4}]'),
        ("m.json", '{"history": [{"step": 9, "val_acc": 0.8}, {"step": 9, "loss": 0.4}]}'),
    ],
)
def test_a_metric_is_its_last_value_that_is_not_empty(task, name, text):
    written = task({name: text}, metrics=name)
    assert written.metrics == {"step": 9, "val_acc": 0.8, "loss": 0.4}
    assert written.curves == {"val_acc": {9: 0.8}, "loss": {9: 0.4}}


def test_a_history_in_metrics_json_gives_its_last_value_and_a_curve(task):
    history = [{"step": 1, "eval_wer": 30}, {"step": 2, "eval_wer": 25}]
    written = task({"metrics.json": {"log_history": history}})
    assert written.metrics["eval_wer"] == 25
    frame = expgrid.load(written.staged.root).curves[["step", "metric", "value"]]
    assert frame.to_dict("list") == {"step": [1, 2], "metric": ["eval_wer"] * 2, "value": [30, 25]}


def test_single_values_are_no_curve(task):
    written = task({"metrics.json": {"epoch": 3, "acc": 1}})
    assert written.curves == {}


def test_lists_that_are_not_the_one_history_keep_their_names(task):
    rows = [{"step": 1, "m": {"f1": 2}}]
    written = task({"metrics.json": {"train": rows, "dev": rows, "classes": [{"f1": 3}]}})
    assert written.metrics.keys() == {
        "train.step",
        "train.m.f1",
        "dev.step",
        "dev.m.f1",
        "classes.f1",
    }


def test_a_large_object_is_a_log_or_data_and_not_a_metric_for_each_entry(task):
    steps = range(3000)
    content = {
        "history": {step: {"loss": -step} for step in steps},
        "scores": {f"id{step}": 1 for step in steps},
        "classes": {0: {"f1": 1}},
    }
    written = task({"metrics.json": content})
    assert written.metrics == {
        **{"step": 2999, "loss": -2999, "classes.0.f1": 1},
        "scores": "3,000 values, too many to be metrics",
    }
    assert written.curves == {"loss": {step: -step for step in steps}}


def test_a_glob_reads_the_newest_match_and_a_name_like_a_glob_itself(tmp_path):
    files = {"m/results_1.json": {"acc": 1}, "m/results_2.json": {"acc": 2}, "[m].json": {"a": 3}}
    written = OneTask(tmp_path / "glob", files, metrics="*/results_*.json")
    os.utime(written.dir / "m/results_2.json", (1, 1))
    assert written.metrics == {"acc": 1}
    assert OneTask(tmp_path / "name", files, metrics="[m].json").metrics == {"a": 3}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("m.json", '{"release": "1.10", "id": "007", "acc": 1.10}'),
        ("m.jsonl", lines({"id": "1"}, {"release": "1.10", "id": "007", "acc": 1.10})),
        ("m.csv", '"release","id","acc"\n"1.10","007",1.10\n'),
    ],
)
def test_quoted_text_stays_text(task, name, text):
    assert task({name: text}, metrics=name).metrics == {"release": "1.10", "id": "007", "acc": 1.1}


def test_a_quoted_number_counts_where_the_grid_reports_it(stage):
    staged = stage(
        "{experiments: {a: {}}, stages: {eval: {command: x}}, report: {metric: eval.f1}}"
    )
    staged.finish("*", {"f1": "0.90", "release": "1.10"})
    (run,) = expgrid.load(staged.root).runs.itertuples()
    assert (run.f1, run.release) == (0.9, "1.10")


def test_a_diverged_value_is_not_empty(task):
    written = task({"m.csv": "step,a,b\n1,1,1\n2,nan,inf\n"}, metrics="m.csv")
    assert math.isnan(written.metrics["a"])
    assert written.curves["b"] == {1: 1, 2: math.inf}


@pytest.mark.parametrize(
    ("best", "expected"),
    [
        ("min:dev", {"step": 2, "dev": 1, "test": 20}),
        ("max:dev", {"step": 1, "dev": 3, "test": 10, "lr": 5}),
        ("max:deb", 'm.csv has no "deb" to find the best row by; did you mean "dev"?'),
    ],
)
def test_the_best_row_is_the_first_such_and_has_only_its_own_steps_values(task, best, expected):
    text = "step,dev,test,lr\n0,nan,0,\n1,3,10,5\n2,1,,\n2,,20,\n3,1,30,\n"
    assert task({"m.csv": text}, metrics={"file": "m.csv", "best": best}).metrics == expected


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("m.json", '{"acc": 0.', "is malformed (cut short"),
        ("m.json", "{'acc': 1}", "is malformed (Expecting property name"),
        ("m.json", " ", "is malformed (empty)"),
        ("m.json", "[]", "has no rows"),
        ("m.jsonl", '{"acc": 1}\n{"acc": 2', "is malformed (its last line is cut short)"),
        ("m.csv", "step,acc,loss\n1,1,1\n2,0.", "is malformed (its last line is cut short)"),
        ("m.csv", "step,acc\n", "has no rows"),
        ("m.csv", "1,0.5\n2,0.6\n", "is malformed (its first line does not name the columns)"),
        ("m.csv", "acc,acc\n1,2\n", 'is malformed (2 columns are named "acc")'),
        ("m.csv", "step,acc\n1,0,5\n", "is malformed (its last row has 3 cells"),
        (
            "m.csv",
            "Scores,,\nstep,a,b\n1,2,3\n",
            "is malformed (its first line does not name column 2)",
        ),
        ("m.csv", "Scores\nstep,a\n1,2\nend\n", "is malformed (most rows have more cells"),
        ("m.jsonl", '{"a": 1},\n{"a": 2},\n{"a": 3}', "is malformed (most of its lines are not"),
        ("m.txt", "acc: 1\n", "is malformed (not a JSON object"),
        ("events.out.tfevents.1", "no events at all", "is malformed (it holds no whole event)"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(task, name, text, cause):
    assert task({name: text}, metrics=name).metrics.startswith(f"{name} {cause}")


def test_the_table_names_a_file_that_is_cut_short(task):
    said = task({"metrics.json": '{"acc": 0.'}).staged.expgrid("table", "--metric=acc", code=1).err
    assert "train/a.0: metrics.json is malformed (cut short" in said


def test_a_pipe_or_a_huge_file_is_refused_unread(task):
    written = task(curves="pipe")
    os.mkfifo(written.dir / "pipe")
    with open(written.dir / "metrics.json", "wb") as file:
        file.truncate(2**32)
    assert written.curves.startswith("pipe is not a file")
    assert written.metrics == "metrics.json is malformed (over 64 MiB)"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("log.jsonl", lines(*({"step": s, "loss": v} for s, v in [(1, 9), (2, 0), (2, 8)]))),
        ("log.csv", "step,loss\n1,9\n2,0\n2,8\n"),
    ],
)
def test_a_running_tasks_log_can_be_read_at_every_byte(task, name, text):
    running, seen = task(is_done=False, curves=name), []
    assert running.curves == {}
    for size in range(len(text) + 1):
        (running.dir / name).write_text(text[:size])
        seen += [] if running.curves in seen else [running.curves]
    assert seen == [{}, *({"loss": s} for s in ({1: 9}, {1: 9, 2: 0}, {1: 9, 2: 8}))]


def test_so_can_its_event_file(tmp_path):
    running, sizes = copied(tmp_path, SAMPLES, is_done=False, curves=EVENTS), []
    (path,) = running.dir.glob(EVENTS)
    whole, content = running.curves["slice"], path.read_bytes()
    for size in range(0, len(content), 7):
        path.write_bytes(content[:size])
        part = running.curves.get("slice", {})
        assert part.items() <= whole.items()
        sizes.append(len(part))
    assert set(sizes) == set(range(len(whole) + 1))


def test_event_files_say_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    assert copied(tmp_path, SAMPLES, curves=EVENTS).curves.endswith("pip install tensorboard")


@pytest.mark.parametrize(
    ("text", "step", "expected"),
    [
        ("loss\n5\n4\n", None, {1: 5, 2: 4}),
        ("tokens,loss\n10,5\n20,4\n", "tokens", {10: 5, 20: 4}),
        ("epoch,loss\n0.5,5\n1,4\n", None, {0.5: 5, 1: 4}),
        ("epoch,iter,loss\n1,1,7\n1,2,6\n2,1,5\n2,2,4\n", None, {1: 6, 2: 4}),
        ("step,loss\n3,\n,5\n1,4\n", None, {1: 4, 3: 5}),
    ],
    ids=["none", "chosen", "epoch", "steps that restart each epoch", "from the row before"],
)
def test_the_step(task, text, step, expected):
    curves = {"file": "log.csv"} | ({"step": step} if step else {})
    assert task({"log.csv": text}, curves=curves).curves["loss"] == expected


@pytest.mark.parametrize(
    ("curves", "problem"),
    [
        ("*.jsonl", "*.jsonl is missing"),
        ({"file": "a.csv", "step": "token"}, 'a.csv has no column "token"; did you mean "tokens"?'),
        ({"loss": r"loss (\S+)"}, "standard output holds no series of numbers"),
    ],
)
def test_a_finished_task_without_curves_says_why(task, curves, problem):
    assert task({"a.csv": "tokens,loss\n1,1\n"}, curves=curves).curves == problem


@pytest.mark.parametrize("chunk", [7, 2**20])
def test_patterns_in_standard_output(task, monkeypatch, chunk):
    monkeypatch.setattr(standard_output, "_LARGEST_CHUNK_BYTES", chunk)
    printed = "l=9 s=1\rl=0 s=2\n\nagain\r\n\x1b[1ms=2\x1b[0m l=8\nsaving\nd=5\ns=3 l=0.12"
    patterns = {"step": r"s=(\d+)", "loss": r"l=(\S+)", "dev": r"saving\nd=(\S+)"}
    running = task(is_done=False, stdout=printed, curves=patterns)
    assert running.curves == {"loss": {1: 9, 2: 8}, "dev": {2: 5}}


@pytest.mark.parametrize(
    ("step", "acc", "found"),
    [(r"(\d+)", r"(\S+)", 'acc finds "50%"'), (r"(\S+)", r"(\d+)", 'step finds "1/9"')],
)
def test_a_pattern_that_finds_no_number_says_what_it_found(task, step, acc, found):
    patterns = {"step": f"s={step}", "acc": f"a={acc}", "loss": r"l=(\d+)"}
    assert found in task(stdout="s=1/9 a=50% l=3\n", curves=patterns).curves


def test_quoted_numbers_serve_as_steps_and_to_find_the_best_row(task):
    log = lines({"step": "1", "dev": "9"}, {"step": "2", "dev": "10"}, {"step": "3", "dev": "8"})
    written = task({"log.jsonl": log}, metrics={"file": "log.jsonl", "best": "max:dev"})
    assert written.metrics == {"step": 2, "dev": 10}


LOST = "step,loss\n1,9\n2,8\n3,7\n4,1\n"
RESUMED = {1: 9, 2: 6, 3: 5}


@pytest.mark.parametrize(
    ("logs", "attempts", "expected"),
    [
        ({"0.csv": LOST + "2,6\n3,5\n"}, 2, RESUMED),
        ({"0.csv": LOST, "1.csv": "step,loss\n2,6\n3,5\n"}, 2, RESUMED),
        ({"0.csv": LOST + "2,6\n3,5\n"}, 1, RESUMED | {4: 1}),
        ({"0.csv": LOST + "0,2\n"}, 2, {0: 2, 1: 9, 2: 8, 3: 7, 4: 1}),
        ({"1.csv": "step,loss\n3,5\n4,1\n", "0.csv": LOST[:-8]}, 2, {1: 9, 2: 8, 3: 5, 4: 1}),
    ],
    ids=["one log", "a log each", "never resumed", "a lone validation", "ages of a copy"],
)
def test_steps_beyond_the_end_of_a_resumed_training_are_lost(task, logs, attempts, expected):
    written = task(logs, metrics={"file": "*.csv", "best": "min:loss"}, attempts=attempts)
    for age, name in enumerate(logs):
        os.utime(written.dir / name, (age, age))
    assert written.curves == {"loss": expected}
    assert written.metrics["loss"] == min(expected.values())


def test_so_are_those_in_standard_output(task):
    patterns = {"step": r"^(\d),", "loss": r",(\d)"}
    assert task(stdout=LOST + "2,6\n3,5\n", curves=patterns, attempts=2).curves == {"loss": RESUMED}


def test_without_a_step_each_patterns_matches_are_counted(task):
    written = task(stdout="a=1\nb=2\na=3\nb=4", curves={"a": r"a=(\d)", "b": r"b=(\d)"})
    assert written.curves == {"a": {1: 1, 2: 3}, "b": {1: 2, 2: 4}}


def grid_with(settings):
    return f"experiments: {{a: {{}}}}\nstages: {{train: {{command: train, {settings}}}}}"


def test_neither_key_is_part_of_the_version(tmp_path):
    settings = ["", "metrics: {file: a.csv, best: 'min:x'}", "curves: a.csv", "curves: {x: '(.)'}"]
    assert len({load(tmp_path, grid_with(own)).tasks[0].version for own in settings}) == 1


def test_a_metric_may_be_called_file_or_best(task):
    patterns = {"file": r"f=(\d)", "best": r"max:(\d)"}
    assert task(stdout="f=1 max:2\n", metrics=patterns).metrics == {"file": 1, "best": 2}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ("metrics: {file: a.csv, best: loss}", "min:val_loss"),
        ("metrics: {best: 'min:loss'}", "name the log too"),
        ("metrics: {file: a.csv, bset: 'min:loss'}", 'did you mean "best"'),
        ("metrics: {file: ../a.csv, best: 'min:loss'}", "is not under {dir}"),
        ("curves: /a.csv", "is not under {dir}"),
        ("curves: [a.csv]", "write a file name"),
        ("curves: {loss: loss}", "parentheses"),
    ],
)
def test_faulty_settings(tmp_path, settings, said):
    with pytest.raises(UserError, match=":2:") as raised:
        load(tmp_path, grid_with(settings))
    assert said in str(raised.value)
