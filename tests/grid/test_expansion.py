"""From the files to runs, tasks and their requests."""

import json
import socket
from pathlib import Path

import jsonschema
import pytest
import yaml

from expgrid import bundled
from expgrid.quantities import parse_duration, parse_memory
from expgrid.schemas import schemas
from expgrid.sites.load import choose_site
from harness.grids import load, scripts, versions


def test_names_sweeps_and_exclusions(tmp_path):
    grid = load(
        tmp_path,
        """
        axes: {size: [10k], lang: [no, "pt/BR"]}
        experiments:
          bigram:
          mlp: {sweep: {lr: [0.1, 0.01], depth: [2]}}
          rows: {sweep: [{lr: 1e-3}, {lr: 1.10, wide: true}]}
        exclude:
          - {experiment: [mlp, rows], lang: "pt*"}
          - {variant: "*0.01"}
          - {lr: 1e-3}
        stages:
          train: {command: "train {lang} {size} {args}"}
        """,
    )
    assert scripts(grid) == {
        "train/bigram.no.10k.0": "train no 10k ",
        "train/bigram.pt_BR.10k.0": "train pt/BR 10k ",
        "train/mlp_depth-2_lr-0.1.no.10k.0": "train no 10k --depth 2 --lr 0.1",
        "train/rows_lr-1.10_wide-true.no.10k.0": "train no 10k --lr 1.10 --wide",
    }


def test_parameters_come_from_defaults_experiment_stage_and_overrides_in_that_order(tmp_path):
    grid = load(
        tmp_path,
        """
        axes: {lang: [es, eu]}
        params: {a: 1, b: 1, off: false, none: null, text: "true", list: [x, 2]}
        experiments: {e: {params: {b: 2}}}
        overrides:
          - {when: {lang: "e?"}, params: {a: 3}, resources: {train: {gpus: 2}}}
          - {when: {lang: eu}, params: {a: 4, beam: 9}, resources: {train: {cpus: 3}}}
        stages:
          train: {command: "t {args}", resources: {gpus: 1, time: 1h}}
          eval: {command: "e {a} {b} {beam}", params: {b: 5, beam: 1}}
        """,
    )
    assert scripts(grid) == {
        "train/e.es.0": "t --a 3 --b 2 --list x 2 --text true",
        "train/e.eu.0": "t --a 4 --b 2 --list x 2 --text true",
        "eval/e.es.0": "e 3 5 1",
        "eval/e.eu.0": "e 4 5 9",
    }
    resources = grid.tasks[1].resources()
    assert (resources.gpus, resources.cpus, resources.time) == (2, 3, 3600)


def test_shared_and_gathering_stages(tmp_path):
    grid = load(
        tmp_path,
        """
        axes: {lang: [eu, es]}
        replicas: 2
        experiments: {a: {params: {lr: 1, dir: mine}}}
        exclude: [{lang: es, replica: 0}]
        stages:
          all_in_one: {per: [], command: "sum {eval}"}
          prepare: {per: [lang], command: "p {lang} {run} {dir}"}
          train: {command: "{python} t {experiment} {replica} {seed} {run} {params.dir}"}
          eval:
            per: [experiment, lang]
            command: e {train} -s {train.seed} -n {train.run} -l {train.lr}
        """,
    )
    assert list(grid.stages) == ["prepare", "train", "eval", "all_in_one"]
    assert (
        scripts(grid).items()
        >= {
            "prepare/es": "p es es /prepare/es",
            "train/a.eu.1": "py t a 1 1 a.eu.1 mine",
            "eval/a.eu": "e /train/a.eu.0 /train/a.eu.1 -s 0 1 -n a.eu.0 a.eu.1 -l 1 1",
            "eval/a.es": "e /train/a.es.1 -s 1 -n a.es.1 -l 1",
            "all_in_one/all": "sum /eval/a.eu /eval/a.es",
        }.items()
    )
    assert [str(task) for task in grid.tasks[2].needs["prepare"]] == ["prepare/eu"]


CLEAN = """\
axes:
  lang: [es, "año"]
experiments:
  a: {params: {lr: 1e-4, n: 010}}
stages:
  train:
    command: |
      run {lang}
      run {args}
    outputs: [model]
"""
WITH_ANCHORS = """\
x-common: &common {lr: 1e-4, n: 7}
.stage: &stage {command: "run {lang}\\nrun {args}", outputs: model}
axes: {lang: [es, año]}
experiments: {a: {params: {<<: *common, n: 010}}}
stages: {train: *stage}
"""
AS_JSON = {
    "axes": {"lang": ["es", "año"]},
    "experiments": {"a": {"params": {"lr": "1e-4", "n": "010"}}},
    "stages": {"train": {"command": "run {lang}\nrun {args}"}},
}
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "cr": CLEAN.replace("\n", "\r").encode(),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "markers": f"%YAML 1.1\n---\n{CLEAN}...\n---\n".encode(),
    "tab after a colon": CLEAN.replace("outputs: ", "outputs:\t").encode(),
    "no last newline": CLEAN.rstrip().encode(),
    "empty keys": (CLEAN + "    inputs:\n    resources: ~\nexclude:\n").encode(),
    "anchors": WITH_ANCHORS.encode(),
    "json": json.dumps(AS_JSON, indent="\t").encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_means_the_same_however_it_was_saved(tmp_path, form):
    assert versions(tmp_path, SAVED[form]) == versions(tmp_path, CLEAN)


def test_units():
    hours = {"3h": 3, "92:00:00": 92, "0-03:00": 3, "7-0": 168, "1h 30min": 1.5, "1-00:30:00": 24.5}
    assert {text: parse_duration(text) / 3600 for text in hours} == hours
    sizes = {"31500M": 31500, "1.5 GB": 1536, "8Gi": 8192, "4000": 4000}
    assert {text: parse_memory(text) for text in sizes} == sizes


@pytest.mark.parametrize(
    ("host", "name", "cpus", "mem"),
    [
        ("cdr123.int.example", "cedar", 12, 63000),
        ("gra-login1", "graham", 32, 127000),
        ("BLG4", "beluga", 20, 95000),
        ("stirk2", "moo", 6, 47750),
        ("gravity", "default", None, None),
        ("laptop", "default", None, None),
    ],
)
def test_the_shipped_sites_are_chosen_by_host_name(tmp_path, monkeypatch, host, name, cpus, mem):
    monkeypatch.setattr(socket, "gethostname", lambda: host)
    stages = "{train: {command: x, resources: {gpus: 2}}, eval: {command: y}}"
    train, evaluation = load(tmp_path, f"experiments: {{a: }}\nstages: {stages}").tasks
    site = choose_site(Path(bundled("")))
    assert (site.name, site.resources(train).cpus, site.resources(train).mem) == (name, cpus, mem)
    assert site.resources(evaluation).mem is None
    assert site.resources(train, cpu_only=True).gpus == 0
    assert choose_site(Path(bundled("")), "moo").name == "moo"


@pytest.mark.parametrize("name", ["config", "sites"])
def test_the_schemas_follow_the_models_and_accept_the_shipped_files(name):
    text = Path(bundled(f"workflow/schemas/{name}.schema.json")).read_text()
    assert text == schemas()[f"{name}.schema.json"], "run: make schemas"
    content = yaml.safe_load(Path(bundled(f"config/{name}.yaml")).read_text())
    jsonschema.validate(content, json.loads(text))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"replica": {"lokal": 1}}, json.loads(text))
