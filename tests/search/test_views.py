"""What commands, tables and the API show of a search."""

import pytest

import expgrid
from search.staging import nearness_to


@pytest.fixture
def finished(searched):
    searched.tune("per: lang")
    searched.fail("train/*-1.es.trial")
    searched.finish("train/*.es.trial", nearness_to(2))
    searched.finish("train/*.eu.trial", nearness_to(4))
    searched.choose()
    searched.finish("train/mlp.*", {"dev": 7})
    searched.finish("eval/mlp.*", lambda run: {"acc": run.replica})
    return searched


def test_what_is_to_come_shows_with_its_gpu_hours(searched):
    for command in ("check", "status"):
        text = searched.expgrid(command).out
        assert "Search mlp: 4 trials; then 4 finals with the values of the lowest dev." in text
        assert "trials: 16 tasks; GPU-hours: at most 16." in text
        assert "finals: 8 tasks; GPU-hours: at most 8." in text
    picture = searched.expgrid("dag", "--format", "mermaid", "--by", "experiment").out
    nodes = {line.split("[")[0].strip(): line for line in picture.splitlines() if "<b>" in line}
    (trials,) = (nodes[line.split()[0]] for line in picture.splitlines() if line.endswith("> c0"))
    (finals,) = (nodes[line.split()[2]] for line in picture.splitlines() if "c0 -->" in line)
    assert "eval</b> mlp.trials" in trials
    assert "1 of 4, by the lowest dev" in nodes["c0"]
    assert "train</b> mlp<br>" in finals
    assert "at most 8" in finals
    assert "has no values until" in searched.expgrid("run", "train/mlp.es.0", code=1).err


def test_status_can_show_the_trials_alone(searched):
    assert "16 shown" in searched.expgrid("status", "*.trial").out


def test_before_the_choice_tables_show_no_values(searched):
    searched.finish("train/*-1.*.trial", {"dev": 1})
    assert "Search mlp: has not chosen yet." in searched.expgrid("table").out
    assert {(row["variant"], row.get("size")) for row in searched.table("runs")} == {("mlp", None)}


def test_tables_hold_the_finals_alone_and_name_their_values(finished):
    for form in ("text", "markdown", "latex", "csv"):
        assert "mlp for eu: chose size = 4" in finished.expgrid("table", "--format", form).text
    assert [(row["run"], row["size"]) for row in finished.table("runs")] == [
        ("mlp.es.0", "2"),
        ("mlp.es.1", "2"),
        ("mlp.eu.0", "4"),
        ("mlp.eu.1", "4"),
    ]
    rows = {(r["lang"], r["metric"], r["mean"], r["chosen"]) for r in finished.table("summary")}
    assert rows == {
        (lang, *figure, f"size = {size}")
        for lang, size in (("es", 2), ("eu", 4))
        for figure in (("dev", "7.0"), ("acc", "0.5"))
    }
    assert "chose size = 4" in (finished.root / "results/tables/report.html").read_text()


def test_only_a_winner_at_the_edge_is_warned_of(finished):
    warnings = [line for line in finished.expgrid("status").out.splitlines() if "edge" in line]
    assert len(warnings) == 1
    assert "mlp for eu: the chosen size = 4 is at the upper edge" in warnings[0]


def test_the_trials_are_a_frame(finished):
    trials = expgrid.load(finished.root).trials.query("lang == 'es'")
    assert trials["size"].tolist() == [1, 2, 3, 4]
    assert trials.score.fillna(-1).tolist() == [-1, 0, 1, 2]
    assert trials.is_winner.tolist() == [False, True, False, False]
    assert (trials.state.iloc[0], trials.gpu_hours.sum()) == ("failed", pytest.approx(4))


def test_a_plot_draws_each_trial_and_the_methods_describe_them(finished):
    notes = finished.expgrid("plot", "dev", "--x", "size", "-o", "search.svg").err
    assert "mlp es: 1 failed" in notes
    assert "mlp, chosen" in (finished.root / "search.svg").read_text()
    text = finished.expgrid("methods").out
    for words in ("all 4 points", "size: whole numbers from 1 to 4", "seed 1000000", "upper edge"):
        assert words in text
    assert "mlp for es: chose size = 2 by the lowest dev, 0, among 4 trials (1 failed)" in text
