"""`exclude`, `only` and `when`, and comparing one coordinate with another."""

import pytest

from expgrid.errors import UserError
from harness.grids import load, scripts

GRID = """\
axes: {source: [en, es], target: [en, es, es_pud]}
experiments: {a: {params: {home: es, mode: far}}}
stages: {train: {command: "{source} {target} {mode}"}}
"""


def pairs(tmp_path, text):
    return [">".join(run.axes.values()) for run in load(tmp_path, text).runs]


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        ('exclude: [{source: "{target}"}]', "en>es en>es_pud es>en es>es_pud"),
        ('only: [{source: "{target}"}]', "en>en es>es"),
        ('only: {target: "{source}_*"}', "es>es_pud"),
        ('only: {target: ["{home}", "{source}"]}', "en>en en>es es>es"),
        ('only: {target: "{params.home}", source: en}', "en>es"),
        ("only: [{source: en}, {target: en}]", "en>en en>es en>es_pud es>en"),
        ('only: {source: en}\nexclude: {source: "{target}"}', "en>es en>es_pud"),
    ],
)
def test_the_runs_that_stay(tmp_path, lines, kept):
    assert pairs(tmp_path, GRID + lines) == kept.split()


def test_an_override_may_compare(tmp_path):
    grid = load(tmp_path, GRID + 'overrides: {when: {source: "{target}"}, params: {mode: near}}')
    near = [script for script in scripts(grid).values() if script.endswith("near")]
    assert near == ["en en near", "es es near"]


def test_a_compared_value_is_no_glob(tmp_path):
    grid = GRID.replace("source: [en, es]", 'source: ["e*", es]')
    assert pairs(tmp_path, grid + 'only: {target: "{source}"}') == ["es>es"]


def test_a_value_with_braces_is_still_named_as_text(tmp_path):
    grid = GRID.replace("source: [en, es]", 'source: ["{target}", es]')
    assert pairs(tmp_path, grid + 'exclude: {source: "{target}"}') == [
        "es>en",
        "es>es",
        "es>es_pud",
    ]


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (
            'exclude: {source: "{taget}"}',
            'exclude[0].source: unknown key "taget" in "{taget}"; did',
        ),
        ('exclude: {source: "{mode}"}', 'no run has a source that fits its "{mode}"'),
        ("exclude: {source: {target}}", "put quotes around text that begins with {"),
        ("only: {source: fr}", 'only[0].source: "fr" matches nothing'),
        ("only: []", "only: is empty"),
        ("exclude: {source: en}\nonly: {source: en}", "excludes every run that only keeps"),
    ],
)
def test_a_slip_is_refused(tmp_path, lines, words):
    with pytest.raises(UserError) as raised:
        load(tmp_path, GRID + lines)
    assert str(raised.value).startswith("grid.yaml:4: ")
    assert words in str(raised.value)
