"""Records that expgrid did not write as they now are."""

import json

import pytest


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
