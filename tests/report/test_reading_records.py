"""Records that are not as a plain launch leaves them."""

import json

import pytest

from expgrid.backends.answers import JobStatus
from expgrid.backends.endings import record_lost_ending


@pytest.fixture
def staged(stage):
    project = stage("{experiments: {a: {}}, stages: {eval: {command: evaluate}}}")
    project.finish()
    return project


def path(staged):
    return (staged.root / "results/eval/a.0/record.json").resolve()


@pytest.mark.parametrize(
    ("change", "complaint"),
    [({"attempts": "1"}, "$.attempts"), ({"history": [{}]}, "$.history[0]")],
)
def test_a_record_with_a_wrong_field_is_named_and_never_retrained(staged, change, complaint):
    path(staged).write_text(json.dumps(staged.record("eval/a.0") | change))
    said = staged.expgrid("status", code=1).err
    assert str(path(staged)) in said
    assert complaint in said


def test_a_record_opens_whatever_its_text(staged):
    record = staged.record("eval/a.0") | {"detail": "caf\udce9", "later_field": 1}
    path(staged).write_text(json.dumps(record))
    assert staged.status()["eval/a.0"]["detail"] == "caf\udce9"


def test_one_result_that_is_accepted_for_two_tasks_keeps_what_read_it(stage):
    staged = stage("""
        axes: {lang: [de, es]}
        experiments: {a: {}}
        stages:
          prepare: {per: [lang], command: same}
          train: {per: [experiment], command: "train {prepare}"}
          eval: {command: "evaluate {lang} {train}"}
    """)
    for name in ("prepare", "train", "eval"):
        staged.finish(f"{name}/*")
    staged.edit("command: same", 'command: "same {lang}"')
    assert "Kept 5 results" in staged.expgrid("accept", "prepare").out
    assert set(staged.states().values()) == {"done"}


def test_an_input_edited_during_a_command_that_outlived_its_runner_is_noted(stage):
    staged = stage("{experiments: {a: {}}, stages: {eval: {command: evaluate, inputs: [data]}}}")
    staged.write("data", "first")
    staged.keep_running("*")
    (unit,) = staged.open().plan().units
    staged.write("data", "other")
    staged.write("results/eval/a.0/exit", "0")
    record = record_lost_ending(unit.execution, JobStatus("ended"))
    assert (record["state"], record["detail"]) == ("done", "data changed while it ran")
