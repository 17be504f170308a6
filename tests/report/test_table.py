"""expgrid table"""

import csv
import io
import random
import re

import pytest
from markdown_it import MarkdownIt
from scipy import stats

from expgrid.report.tables.latex import escape
from report.staging import HOSTILE, TAGGERS, compile_latex

SWEEP = TAGGERS.replace("{model: net}", "{model: net}, sweep: {lr: [1, 2]}").replace(
    "{metric: acc}", "{metric: acc, select_on: dev}"
)


def accuracy(run):
    offset = {"de": 0, "es": 10, "eu": 20}[run.axes["lang"]]
    return {"acc": offset + (60 if run.experiment == "net" else 50) + run.replica}


def tuned(run):
    """On dev, lr 1 wins for de and lr 2 elsewhere. On test it is the other way round."""
    wins = (run.params.get("lr") == "1") == (run.axes["lang"] == "de")
    return {"dev": 2 if wins else 1, "acc": 70 if wins else 90, "seconds": 5 if wins else 6}


def finished(staged, metrics, pattern="*"):
    staged.finish(f"train/{pattern}")
    staged.finish(f"eval/{pattern}", metrics)
    return staged


def cells(staged, *words):
    """The first table's rows, by their first cell."""
    lines = staged.expgrid("table", *words).out.split("\n\n")[0].splitlines()[1:]
    rows = [re.split(r" {3,}", line) for line in lines if "─" not in line]
    return {row[0]: row[1:] for row in rows}


def figures(staged, *words):
    rows = csv.DictReader(io.StringIO(staged.expgrid("table", "--format", "csv", *words).out))
    return {next(iter(row.values())): row for row in rows}


def test_means_deviations_the_best_and_the_average(stage):
    staged = finished(stage(), accuracy)
    assert cells(staged) == {
        "variant": ["de", "es", "eu", "average"],
        "base": ["51.00 ± 1.00", "61.00 ± 1.00", "71.00 ± 1.00", "61.00 ± 1.00"],
        "net": ["61.00 ± 1.00*", "71.00 ± 1.00*", "81.00 ± 1.00*", "71.00 ± 1.00*"],
    }
    turned = cells(staged, "--lower-is-better", "--transpose", "--digits", "0")
    assert (turned["lang"], turned["average"]) == (["base", "net"], ["61 ± 1*", "71 ± 1"])
    assert cells(staged, "--config", "select=net.e*")["variant"] == ["es", "eu", "average"]
    assert len(staged.table("runs")) == 18


def test_incomplete_cells_show_their_n_and_why(stage):
    staged = stage()
    staged.fail("train/net.de.0")
    finished(staged, lambda run: {"acc": float("nan")} if run.name == "net.es.1" else accuracy(run))
    net = ["61.50 ± 0.71* (n=2)", "71.00 ± 1.41 (n=2, 1 diverged)", "81.00 ± 1.00*"]
    assert cells(staged)["net"] == [*net, "71.17 (n=2, 1 diverged)"]
    text = staged.expgrid("table").out
    assert "Left out: 1 blocked, in net.de." in text
    assert "Left out: 1 NaN, in net.es." in text


def test_an_average_needs_every_row_to_cover_the_same_values(stage):
    staged = finished(stage(), accuracy, "*.e[su].*")
    assert cells(staged)["net"][-1] == "76.00 ± 1.00*"
    assert "The average covers 2 of the 3 values of lang." in staged.expgrid("table").out

    finished(staged, accuracy, "base.de.*")
    assert cells(staged)["variant"] == ["de", "es", "eu"]
    assert cells(staged)["base"][0] == "51.00 ± 1.00"  # with no rival, it is not the best
    assert "No average" in staged.expgrid("table").out

    staged.grid(f"{TAGGERS}    exclude: [{{experiment: net, lang: de}}]")
    assert cells(staged)["variant"] == ["de", "es", "eu"]
    assert "(n=" not in staged.expgrid("table").out


def test_variants_are_picked_on_dev_for_each_language_and_reported_on_test(stage):
    staged = finished(stage(SWEEP), tuned)
    net = figures(staged)["net"]
    picks = [(net[f"{lang} variant"], net[f"{lang} mean"]) for lang in ("de", "es")]
    assert picks == [("net_lr-1", "70.0"), ("net_lr-2", "70.0")]
    assert re.search(
        r"highest mean dev\n.*\n.*\nnet +lr-1 +lr-2 +lr-2\n", staged.expgrid("table").out
    )
    assert figures(staged, "--select-on", "min:dev")["net"]["de mean"] == "90.0"
    assert list(figures(staged, "--all-variants")) == ["base", "net_lr-1", "net_lr-2"]
    seconds = figures(staged, "--metric", "seconds", "--lower-is-better")["net"]
    assert seconds["de variant"] == "net_lr-1"
    staged.grid(f"{SWEEP}    exclude: [{{lr: 1, lang: de}}]")
    assert figures(staged)["net"]["de variant"] == "net_lr-2"


def test_a_pick_is_provisional_until_all_are_in_and_never_made_on_test(stage):
    staged = finished(stage(SWEEP), tuned, "net_lr-2.de.*")
    finished(staged, {"acc": 99}, "net*.es.*")
    assert cells(staged)["net"] == ["90.00 ± 0.00†", "(n=0)", "(n=0)"]
    assert "† Picked while" in staged.expgrid("table").out


def test_different_scripts_are_marked(stage):
    staged = stage()
    staged.finish("train/net.eu.0", scripts={"train.py": "edited"})
    staged.finish("train/*", scripts={"train.py": "first"})
    staged.finish("eval/*", accuracy)
    assert cells(staged)["net"][1:3] == ["71.00 ± 1.00*", "81.00 ± 1.00*‡"]
    assert "‡ Replicas ran different scripts: train.py." in staged.expgrid("table").out


def test_further_axes_make_blocks_and_a_metric_has_only_the_axes_of_its_stage(stage):
    staged = stage("""
        axes: {lang: [de, es], target: [fr, it]}
        experiments: {a: {params: {p: 1}}, b: {params: {p: 2}}}
        stages:
          train: {per: [experiment, lang, replica], command: "train {lang} {p}"}
          eval: {command: "evaluate {target}"}
    """)
    staged.finish("train/*", {"loss": 1})
    staged.finish("eval/*", lambda run: {"acc": 20 if run.axes["target"] == "it" else 10})
    assert cells(staged)["lang"] == ["variant", "fr", "it", "average"]
    assert cells(staged)["es"] == ["b", "10.00", "20.00", "15.00"]
    assert cells(staged, "--across", "lang")["it"] == ["b", "20.00", "20.00", "20.00"]
    assert cells(staged, "--metric", "train.loss")["variant"] == ["de", "es", "average"]


def test_a_grid_with_no_axis_and_extreme_numbers(stage):
    staged = stage("""
        replicas: 2
        experiments: {a: {sweep: {p: [1.7e308, 2e-12]}}}
        stages: {eval: {command: "evaluate {p}"}}
    """)
    staged.finish("*", lambda run: {"loss": float(run.params["p"])})
    table = cells(staged, "--baseline", "a_p-2e-12")
    assert (table["variant"], table["a_p-1.7e308"]) == (["loss"], ["1.700e+308 ± 0"])


def test_many_languages_become_rows(large):
    table = cells(large)
    assert table["lang"] == [f"model_size-{size}" for size in range(1, 7)]
    assert table["av"][-2:] == ["5.200 ± 0.158*", "(n=0)"]


def test_differences_agree_with_scipy(stage):
    chance, values = random.Random(7), {}

    def noisy(run):
        value = chance.gauss(70, 1 if run.experiment == "base" else 4)
        values.setdefault(run.experiment, {}).setdefault(run.axes["lang"], []).append(value)
        return {"acc": value}

    def check(row, column, first, second, level):
        low, high = stats.ttest_ind(first, second, equal_var=False).confidence_interval(level)
        found = [float(row[f"{column} {field}"]) for field in ("low", "difference", "high")]
        assert found == pytest.approx([low, (low + high) / 2, high])

    staged = finished(stage(), noisy)
    net = figures(staged, "--baseline", "base")["net"]
    for lang in ("de", "es", "eu"):
        check(net, lang, values["net"][lang], values["base"][lang], 0.95)
    averages = {
        model: [sum(replica) / 3 for replica in zip(*own.values(), strict=True)]
        for model, own in values.items()
    }
    check(net, "average", averages["net"], averages["base"], 0.95)

    staged.edit("replicas: 3", "replicas: 5")
    finished(staged, noisy, "net.de.*")
    net = figures(staged, "--baseline", "base", "--confidence", "99")["net"]
    check(net, "de", values["net"]["de"], values["base"]["de"], 0.99)
    assert net["average low"] == ""


def test_one_replica_gives_a_difference_but_no_interval(stage):
    staged = finished(stage(TAGGERS.replace("replicas: 3", "replicas: 1")), accuracy)
    assert re.search(r"\nnet( +\+10\.00){4}\n", staged.expgrid("table", "--baseline", "base").out)


def test_bad_requests_get_one_message(stage):
    staged = stage(SWEEP)
    staged.finish("train/*", {"loss": 1})
    staged.finish("eval/*", lambda run: tuned(run) | {"loss": 1, "path": "x"})
    messages = {
        "--metric ac": 'did you mean "acc"?',
        "--metric loss": "write one of: train.loss, eval.loss",
        "--metric path": "is text",
        "--select-on deb": 'did you mean "dev"?',
        "--baseline bse": 'did you mean "base"?',
        "--baseline net_lr-1": "--all-variants",
        "--across lan": 'did you mean "lang"?',
        "--confidence 0.95": "percentage",
        "--digits -1": "from 0 to 9",
    }
    for words, message in messages.items():
        outcome = staged.expgrid("table", *words.split(), code=1)
        assert (outcome.out, outcome.err.count("\n")) == ("", 1)
        assert outcome.err.startswith(words.split()[0])
        assert message in outcome.err
    staged.edit("metric: acc", "metric: accc")
    assert re.match(r'config/config.yaml:\d+: .*"acc"\?', staged.expgrid("table", code=1).err)


def test_before_any_result_the_table_is_empty(stage):
    assert cells(stage(SWEEP))["net"] == ["(n=0)"] * 3


def test_text_stays_text_in_a_terminal_and_in_a_spreadsheet(hostile):
    text = hostile.expgrid("table").out
    assert all(value in text for value in HOSTILE if value.isprintable())
    assert r"\x1b[2J\x07\u202eabc" in text
    outputs = [hostile.expgrid("table", "--format", "csv", *w).out for w in ([], ["--transpose"])]
    tables = hostile.root / "results/tables"
    outputs += [(tables / name).read_text() for name in ("runs.csv", "summary.csv")]
    for output in outputs:
        assert "'=HYPERLINK" in output
        assert not any(c.startswith("=") for row in csv.reader(io.StringIO(output)) for c in row)


def test_text_stays_text_in_markdown(hostile):
    markdown = hostile.expgrid("table", "--format", "markdown", "--baseline", "_a_").out
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for own in inline for child in own} == {
        "text",
        "strong_open",
        "strong_close",
    }
    texts = {"".join(child.content for child in own) for own in inline}
    assert texts >= {"_a_", *(value for value in HOSTILE if value.isprintable())}
    assert sum(token.type == "table_open" for token in tokens) == 4


def test_latex_is_booktabs(stage):
    staged = stage()
    staged.fail("train/net.de.0")
    lines = finished(staged, accuracy).expgrid("table", "--format", "latex").out.splitlines()
    assert lines[2:6] == [
        r"\begin{tabular}{lllll}",
        r"\toprule",
        r"variant & de & es & eu & average \\",
        r"\midrule",
    ]
    assert lines[7].startswith(r"net & $\mathbf{61.50 \pm 0.71}$ {\scriptsize ($n=2$)} & ")
    assert lines[8:10] == [r"\bottomrule", r"\end{tabular}"]


def test_latex_compiles_whatever_the_text(hostile, tmp_path):
    parts = [
        hostile.expgrid("table", "--format", "latex", "--baseline", "_a_", turn).out
        for turn in ("--transpose", "--no-transpose")
    ]
    parts.append(" ".join(escape(chr(code)) for code in (*range(33, 127), *range(161, 0x250))))
    compile_latex("\n\n".join(parts), tmp_path)


def test_a_sweep_has_its_tables_and_page_before_anything_is_evaluated(stage):
    staged = stage(SWEEP)
    staged.finish("train/*", {"loss": 1})
    assert staged.expgrid("table").err == ""
    assert "net_lr-2" in (staged.root / "results/tables/report.html").read_text()
    assert cells(staged, "--metric", "loss")["base"][0] == "1.000 ± 0.000"


def test_a_criterion_that_is_text_picks_nothing_and_leaves_a_page(stage):
    staged = finished(stage(SWEEP), {"acc": 1, "dev": "91%"})
    assert cells(staged)["net"] == ["(n=0)"] * 3
    assert (staged.root / "results/tables/report.html").exists()


def test_the_criterion_keeps_the_direction_that_the_grid_gives_it(stage):
    staged = finished(stage(SWEEP.replace("select_on: dev", "select_on: 'min:dev'")), tuned)
    table = cells(staged, "--metric", "dev", "--all-variants")
    assert (table["net_lr-1"][0], table["net_lr-2"][0]) == ("2.000 ± 0.000", "1.000 ± 0.000*")
    assert figures(staged, "--select-on", "dev")["net"]["de variant"] == "net_lr-2"
    assert figures(staged, "--select-on", "max:dev")["net"]["de variant"] == "net_lr-1"
