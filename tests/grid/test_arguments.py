"""The forms of {args}, the warnings about values, and the placeholders that the runner fills."""

import json
import re
from pathlib import Path

import pytest
import yaml

from expgrid.errors import UserError
from expgrid.grid.advice import advice
from expgrid.grid.script import arguments_json
from expgrid.grid.stage_names import YIELDING_PLACES
from expgrid.grid.stages import SET_BY_RUNNER
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.parsed import as_document
from harness.grids import load, scripts, versions

MANUAL = (Path(__file__).parents[2] / "config/README.md").read_text()
FORMS = MANUAL.partition("#### Forms of args")[2]


def grid_of(command, top=""):
    return f"{top}\nexperiments: {{a: {{}}}}\nstages: {{train: {{command: '{command}'}}}}\n"


def version(tmp_path, command, top=""):
    return versions(tmp_path, grid_of(command, top))["train/a.0"]


def test_each_form_gives_what_the_manual_shows(tmp_path):
    params = re.search(r"`(params: .*)`:", FORMS)[1]
    rows = re.findall(r"^\| `(\{args.*?)` \| .*`(.*)` \|$", FORMS, re.MULTILINE)
    assert len(rows) == 7
    for placeholder, shown in rows:
        (task,) = load(tmp_path, grid_of(placeholder, params)).tasks
        assert " ".join(task.words(task.stage.command[1])) == shown


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("{args:equal}", "like {args:equals,dashes}"),
        ("{args:file,dashes}", "has an unknown form"),
        ("{args:equals,}", "has an unknown form"),
        ("{a_b:equals}", "write {a_b} or {a_b:raw} or {a_b:hydra}"),
        ("{args:dashes}", '"a-b" and "a_b" are both --a-b'),
    ],
)
def test_a_wrong_form_is_refused(tmp_path, command, words):
    with pytest.raises(UserError, match=r"^grid.yaml:3: stages.train") as raised:
        load(tmp_path, grid_of(command, "params: {a_b: 1, a-b: 2}"))
    assert words in str(raised.value)


TYPED = "{a: 1e-4, b: .5, c: -3, d: 010, e: '1.10', f: no, g: 1e999, h: [1, '2', é], i.j: 1.}"
MEANT = {"a": 1e-4, "b": 0.5, "c": -3, "d": "010", "e": "1.10", "f": "no", "g": "1e999"}
MEANT |= {"h": [1, "2", "é"], "i.j": 1.0}


def test_the_file_has_numbers_unless_they_are_quoted(tmp_path):
    grid = load(tmp_path, grid_of("train {args:file}", f"params: {TYPED}"))
    assert repr(json.loads(arguments_json(grid.tasks[0]))) == repr(MEANT)
    assert scripts(grid)["train/a.0"].endswith("\ntrain /train/args.json")


def test_a_modules_grid_and_its_saved_copy_keep_those_quotes(tmp_path):
    text = grid_of("train {args:file}", f"params: {TYPED}")
    document = as_document(yaml.safe_load(text), "module", [Document.parse(text, "parent")])
    assert versions(tmp_path, document.text) == versions(tmp_path, text)


def test_the_files_content_is_in_the_version_and_its_place_is_not(tmp_path):
    (tmp_path / "moved").mkdir()
    found = [version(tmp_path, "{args:file}", f"params: {{k: {k}}}") for k in ("1", "2", "'1'")]
    assert len(set(found)) == 3
    assert version(tmp_path / "moved", "{args:file}", "params: {k: 1}") == found[0]


@pytest.mark.parametrize("form", ["", ":equals,dashes", ":values", ":hydra", ":file"])
@pytest.mark.parametrize("first", ["true", "false", "null", "3"])
def test_a_default_keeps_the_version_only_while_the_command_is_the_same(tmp_path, form, first):
    command, top = f"train {{args{form}}}", f"defaults: {{use_k: {first}}}\nparams: {{lr: 1"
    before = version(tmp_path, command, "params: {lr: 1}")
    at_first = scripts(load(tmp_path, grid_of(command, top + "}")))
    for value in ("true", "false", "null", "3"):
        grid = load(tmp_path, grid_of(command, f"{top}, use_k: {value}}}"))
        assert (grid.tasks[0].version == before) == (scripts(grid) == at_first), value


@pytest.mark.parametrize(
    ("command", "value", "is_warned"),
    [
        ("{args}", "false", True),
        ("{args:equals,dashes}", "false", True),
        ("{args}", "null", False),
        ("{args}", "true", False),
        ("{args} --aug={aug}", "false", False),
        ("{args:values}", "false", False),
        ("{args:hydra}", "false", False),
        ("{args:file}", "false", False),
    ],
)
def test_a_false_that_never_reaches_the_command_is_warned_of(tmp_path, command, value, is_warned):
    lines = list(advice(load(tmp_path, grid_of(command, f"params: {{aug: {value}}}"))))
    assert len(lines) == is_warned
    for line in lines:
        assert line.startswith("grid.yaml:1: params.aug: tables will show false")
        assert "{args:values}" in line


def test_a_false_that_no_run_keeps_is_no_cause_for_a_warning(tmp_path):
    text = grid_of("{args}", "params: {aug: false}").replace("a: {}", "a: {params: {aug: true}}")
    assert list(advice(load(tmp_path, text))) == []


def test_pythons_words_are_warned_of_unless_quoted(tmp_path):
    text = """\
        params: {amp: True, norm: "None", tags: [x, None]}
        experiments:
          a: {sweep: {bias: [False, 'True']}}
        stages: {train: {command: "train {args}"}}
        """
    grid = load(tmp_path, text)
    assert [re.sub(r" reaches.*; write (\w+).*", r" \1", line) for line in advice(grid)] == [
        "grid.yaml:1: params.amp: True true",
        "grid.yaml:1: params.tags: None null",
        "grid.yaml:3: experiments.a.sweep.bias: False false",
    ]
    script = scripts(grid)["train/a_bias-False.0"]
    assert script == "train --amp True --bias False --norm None --tags x None"


@pytest.mark.parametrize("name", YIELDING_PLACES)
def test_a_runners_placeholder_yields_to_the_users_own_name(tmp_path, name):
    command = f"go {{{name}}}"
    for top in (f"params: {{{name}: 7}}", f"axes: {{{name}: [7]}}"):
        assert list(scripts(load(tmp_path, grid_of(command, top))).values()) == ["go 7"]
    text = grid_of(command).replace("stages: {", f"stages: {{{name}: {{command: x}}, ")
    assert scripts(load(tmp_path, text))["train/a.0"] == f"go /{name}/a.0"
    with pytest.raises(UserError, match="unknown placeholder"):
        load(tmp_path, text.replace(f"{name}: {{", f"other: {{params: {{{name}: 7}}, "))


def test_joined_forms_can_be_escaped_and_take_no_space(tmp_path):
    escaped = load(tmp_path, grid_of("echo {{args:equals,dashes}}"))
    assert scripts(escaped) == {"train/a.0": "echo {args:equals,dashes}"}
    with pytest.raises(UserError, match="with no space"):
        load(tmp_path, grid_of("go {args:equals, dashes}"))


@pytest.mark.parametrize("name", [name for name in YIELDING_PLACES if name != "previous"])
def test_its_value_is_left_to_the_runner_and_out_of_the_version(tmp_path, name):
    text = grid_of(f"go {{{name}}}")
    assert scripts(load(tmp_path, text)) == {"train/a.0": f'go "${{{SET_BY_RUNNER[name]}}}"'}
    elsewhere = text.replace("{a: {}}", "{b: {}}").replace("'}}", "', resources: {nodes: 4}}}")
    assert versions(tmp_path, elsewhere)["train/b.0"] == versions(tmp_path, text)["train/a.0"]
