"""Tables of several metrics, the best of a column, and tests against a baseline."""

import csv
import io
import math
import random
import re
import statistics

import pytest
from scipy import stats
from statsmodels.stats.multitest import multipletests

from expgrid.report.aggregation import figures_of
from expgrid.report.tables.inference import holm
from report.staging import TAGGERS, compile_latex
from report.test_table import SWEEP, accuracy, cells, figures, finished, tuned

TWO_LANGUAGES = TAGGERS.replace(", eu]", "]")


def several(run):
    is_net = run.experiment == "net"
    return accuracy(run) | {"loss": 1 if is_net else 2, "seconds": 9 if is_net else 3}


def starred(staged, *words):
    """For each column, the model that is marked as the best."""
    table = cells(staged, *words)
    rows = zip(table["base"], table["net"], strict=True)
    return ["base" if "*" in base else "net" if "*" in net else "" for base, net in rows]


def test_each_metric_is_a_group_of_columns_with_its_own_direction(stage):
    staged = finished(stage(TWO_LANGUAGES), several)
    flags = ["--metric", "acc", "--metric", "min:loss", "--metric", "seconds"]
    title, spans, headings = staged.expgrid("table", *flags).out.splitlines()[:3]
    assert title.startswith("acc (higher is better), loss (lower is better), seconds: mean")
    assert headings.split() == ["variant", *["de", "es", "average"] * 3]
    starts = [found.start() for found in re.finditer(r"\bde\b", headings)]
    assert [spans.index(name) for name in ("acc", "loss", "seconds")] == starts
    assert starred(staged, *flags) == ["net"] * 6 + [""] * 3
    assert cells(staged, *flags)["net"][::3] == ["61.00 ± 1.00*", "1.000 ± 0.000*", "9.000 ± 0.000"]
    assert cells(staged, *flags, "--transpose")["average"][2:4] == [
        "2.000 ± 0.000",
        "1.000 ± 0.000*",
    ]
    net = figures(staged, *flags)["net"]
    assert (net["acc es mean"], net["seconds average mean"]) == ("71.0", "9.0")
    assert "| acc: average | loss: de |" in staged.expgrid("table", *flags, "--format=markdown").out

    shown = staged.expgrid("table", *flags).out
    staged.edit("metric: acc", "metric: ['max:acc', 'min:loss', seconds]")
    assert staged.expgrid("table").out == shown
    assert '<th colspan="3">loss</th>' in (staged.root / "results/tables/report.html").read_text()
    twice = staged.expgrid("table", "--metric=acc", "--metric=min:eval.acc", code=1)
    assert '"acc" is named twice' in twice.err


@pytest.mark.parametrize(
    ("report", "words", "best"),
    [
        ("{metric: acc}", "--metric seconds", [""]),
        ("{metric: loss, lower_is_better: true}", "--metric acc", [""]),
        ("{metric: loss, lower_is_better: true}", "--metric eval.loss", ["net"]),
        ("{metric: 'min:loss'}", "--metric max:loss", ["base"]),
        ("{metric: [loss, acc]}", "", ["", ""]),
        ("{metric: [loss, acc], lower_is_better: true}", "", ["net", ""]),
        ("{metric: [acc, 'min:seconds']}", "--metric seconds", ["base"]),
        ("{metric: acc}", "--metric max:acc --metric seconds --lower-is-better", ["net", "base"]),
        ("{}", "", [""]),
    ],
)
def test_only_a_metric_whose_direction_was_given_has_a_best(stage, report, words, best):
    grid = TAGGERS.replace("{metric: acc}", report).replace("de, es, eu", "de")
    staged = finished(stage(grid.replace("replicas: 3", "replicas: 1")), several)
    assert starred(staged, *words.split()) == best


def test_metrics_show_the_same_picks_and_those_with_other_axes_stand_apart(stage, tmp_path):
    staged = stage("""
        axes: {lang: [de, es], target: [fr, it]}
        experiments: {base: {}, net: {sweep: {lr: [1, 2]}}}
        stages:
          train: {per: [experiment, lang, replica], command: "train {lang} {args}"}
          eval: {command: "evaluate {target}"}
        report: {metric: ["min:seconds", "max:acc", "steps_#"], select_on: "max:dev"}
    """)
    staged.finish("train/*", {"steps_#": 7})
    staged.finish("eval/*", tuned)
    text = staged.expgrid("table").out
    assert re.search(r"\nde +net( +5.000\*){3}( +70.00){3}\n", text)
    assert re.search(r"steps_#: mean.*\nexperiment +de +es +average\n", text)
    assert len(re.findall(r"picked by the highest mean dev\nlang", text)) == 1
    rows = list(csv.DictReader(io.StringIO(staged.expgrid("table", "--format=csv").out)))
    assert [(row["lang"], row["steps_# de mean"]) for row in rows][-3::2] == [
        ("es", ""),
        ("", "7.0"),
    ]

    latex = staged.expgrid("table", "--format=latex", "--baseline=base").out
    assert r"\cmidrule(lr){3-5} \cmidrule(lr){6-8}" in latex
    compile_latex(latex, tmp_path)


def diverging(*lrs):
    def metrics(run):
        loss = {None: 3, "1": 1, "2": 2}[run.params.get("lr")]
        loss = math.inf if run.params.get("lr") in lrs and run.replica else loss
        return {"dev": loss, "loss": loss, "acc": 90 - run.replica}

    return metrics


LOSSES = SWEEP.replace("metric: acc", "metric: 'min:loss'").replace(", eu]", "]")


def test_a_variant_with_two_infinite_seeds_does_not_win_on_the_third(stage):
    staged = finished(stage(LOSSES), diverging("1"))
    every = cells(staged, "--all-variants")
    assert every["net_lr-1"] == [*["1.000 (n=1, 2 diverged)"] * 2, "1.000 (n=1, 4 diverged)"]
    assert every["net_lr-2"] == ["2.000 ± 0.000*"] * 3
    assert cells(staged)["net"] == ["2.000 ± 0.000*"] * 3
    against = staged.expgrid("table", "--all-variants", "--baseline=net_lr-1").out
    assert re.search(r"\nbase +\+2.000 \(2 diverged\)", against)
    assert "Not picked, since replicas diverged: net_lr-1.de, " in staged.expgrid("table").out


def test_where_all_variants_diverge_the_pick_is_marked_in_every_format(stage, tmp_path):
    staged = finished(stage(LOSSES), diverging("1", "2"))
    assert cells(staged)["base"][0] == "3.000 ± 0.000*"
    assert cells(staged, "--metric=max:acc")["net"][0] == "89.00 ± 1.00 (2 diverged)"
    assert re.search(r"\nnet +lr-1 \(2 diverged\)", staged.expgrid("table").out)
    assert figures(staged)["net"]["de note"] == "2 infinite; 2 diverged"
    assert "(n=1, 2 diverged)" in staged.expgrid("table", "--format=markdown").out
    assert "(n=1, 2 diverged)" in (staged.root / "results/tables/report.html").read_text()
    latex = staged.expgrid("table", "--format=latex").out
    assert r"net & $1.000$ {\scriptsize ($n=1$, 2 diverged)}" in latex


def test_paired_tests_agree_with_scipy_and_their_correction_with_statsmodels(stage):
    staged = stage("""
        axes: {size: [s, l], lang: [a, b, c, d, e]}
        replicas: 2
        experiments: {base: {params: {gain: 0}}, net: {sweep: {gain: [0.3, 1, 4]}}}
        exclude: [{gain: 1, lang: a}, {gain: 4, size: l, lang: [a, b, c, d]}]
        stages: {eval: {command: "evaluate {size} {lang} {gain}"}}
    """)
    chance, scores = random.Random(3), {}

    def noisy(run):
        score = ord(run.axes["lang"]) * 9 + chance.gauss(float(run.params["gain"]), 1)
        own = scores.setdefault((run.axes["size"], run.variant), {})
        own.setdefault(run.axes["lang"], []).append(score)
        return {"acc": score}

    staged.finish("*", noisy)
    words = ["table", "--baseline=base", "--confidence=90"]
    rows = list(csv.DictReader(io.StringIO(staged.expgrid(*words, "--format=csv").out)))
    tested = [row for row in rows if row["paired p"]]
    assert sorted(row["paired pairs"] for row in tested) == list("44555")  # one pair gives no test
    references = []
    for row in tested:
        own, base = (scores[row["size"], model] for model in (row["variant"], "base"))
        means = ([statistics.mean(side[lang]) for lang in own] for side in (own, base))
        references.append(reference := stats.ttest_rel(*means))
        found = [float(row[f"paired {field}"]) for field in ("p", "low", "high")]
        assert found == pytest.approx([reference.pvalue, *reference.confidence_interval(0.9)])
    rejected, adjusted, *_ = multipletests([r.pvalue for r in references], 0.1, "holm")
    assert [float(row["paired p_holm"]) for row in tested] == pytest.approx(adjusted)

    text = staged.expgrid(*words).out
    lines = re.findall(r"^[sl] +net.*", text.partition("Paired t-test against base")[2], re.M)
    assert [line.endswith("*") for line in lines] == list(rejected)
    assert 0 < rejected.sum() < 5
    assert "Holm's correction is for 5 tests" in text
    turned = csv.DictReader(io.StringIO(staged.expgrid(*words, "--format=csv", "--transpose").out))
    assert next(turned)["net_gain-0.3 paired p"] == tested[0]["paired p"]


def test_holm_agrees_with_statsmodels_also_on_ties_and_ends():
    p_values = [0.04, 0.01, 0.04, 1, 0, 0.011, 0.6, 0.5]
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_equal_results_are_no_evidence_of_a_difference(stage):
    staged = finished(stage(TWO_LANGUAGES), {"acc": 1})
    assert figures(staged, "--baseline=base")["net"]["paired p_holm"] == "1.0"


def test_figures_are_right_for_equal_huge_and_tiny_values():
    lists = [[0.1] * 3, [1.7e308, 1.6e308, 1e300], [1e-200, 3e-200], [1e9 + 1, 1e9 + 2], [0, 0]]
    found = figures_of([*lists, [], [5]])
    assert (found[0], *found[-2:]) == ((0.1, 0), (None, None), (5, None))
    for values, own in zip(lists, found, strict=False):
        expected = statistics.mean(values), statistics.stdev(values)
        assert own == pytest.approx(expected, rel=1e-14, abs=0)
