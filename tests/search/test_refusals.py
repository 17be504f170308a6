"""Searches that are written wrongly, or would mislead."""

import pytest

from expgrid.errors import UserError
from harness.grids import load
from search.staging import GRID

SIZE, METRIC, REPORT = "{int: [1, 4]}", "metric: min:dev", "report: {metric: acc}"


def more(line):
    return METRIC, f"{METRIC}\n          {line}"


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ((SIZE, "{int: [4, 1]}"), ":7: experiments.mlp.tune.space.size: give two numbers"),
        ((SIZE, "{int: [1, 2.5]}"), "whole numbers at its ends"),
        ((SIZE, "{log: [0, 1]}"), "cannot reach zero"),
        ((SIZE, "{range: [0, 1e999]}"), "give two numbers"),
        ((SIZE, "{logg: [1, 2]}"), 'did you mean "log"'),
        ((SIZE, "{range: [0, 1]}"), "set trials"),
        ((SIZE, "{int: [0, 99999999999]}"), "set trials"),
        ((SIZE, "[1, 1]"), "lists a value twice"),
        ((SIZE, "[a/b, a_b]"), "two runs are both named"),
        ((f"{SIZE}}}", "{log: [1, 1.02]}}\n          trials: 9"), "only 3 points differ"),
        (("size:", "seed:"), "a seed that wins"),
        (("{args}", ""), "no stage that trials run uses this key"),
        ((METRIC, "metric: dev"), "write min:dev or max:dev"),
        ((METRIC, "metric: max:acc"), "the table reports this very metric"),
        ((METRIC, "metric: max:eval.acc"), "allow_reported_metric: true"),
        (more("per: [lng]"), 'did you mean "lang"'),
        (more("trials: 100001"), "trials"),
        (more("halving: {param: size, values: [1, 2]}"), "take it out of space"),
        (more("halving: {param: n, values: [6, 2]}"), "from the least to the most"),
        (more("halving: {param: n, values: [2, 6], keep: 3}"), "between 0 and 1"),
        (more("halving: {param: n, values: [2, 6], keep: 1/0}"), "between 0 and 1"),
        (("tune:", "sweep: {size: [1, 2]}\n        tune:"), "in the sweep too"),
        (("replicas: 2", "params: {seed: 3}"), "seeds that no trial had"),
        (("train: {", "train: {per: [lang], "), 'differ by experiment; add "experiment"'),
        ((REPORT, "exclude: {size: 2}"), "narrow its space"),
        ((REPORT, "overrides: {when: {lang: es}, params: {size: 2}}"), "is tuned for mlp"),
    ],
)
def test_it_is_refused_with_the_cause(tmp_path, edit, words):
    assert edit[0] in GRID
    with pytest.raises(UserError) as refusal:
        load(tmp_path, GRID.replace(*edit))
    assert words in str(refusal.value)


def test_one_who_insists_may_tune_on_the_reported_metric(searched):
    searched.tune("allow_reported_metric: true")
    searched.edit("metric: acc", "metric: dev")
    searched.finish("train/*.trial", {"dev": 1})
    assert "tuned on dev, which flatters it" in searched.expgrid("table").out


def test_a_users_own_parameter_wins_over_the_placeholder_previous(tmp_path):
    grid = GRID.replace("{seed}", "{previous}").replace("replicas: 2", "params: {previous: 7}")
    (task, *_) = load(tmp_path, grid).tasks
    assert {slot.name: slot.kind for slot in task.stage.placeholders()}["previous"] == "param"
