"""Tables and pictures of a grid in which an experiment changes or skips stages."""

from expgrid.report.links_and_tables import refresh_links_and_tables
from report.test_table import cells

GRID = """
    axes: {lang: [es, eu]}
    replicas: 2
    experiments:
      tuned: {}
      prompting:
        replicas: 1
        stages:
          prepare: {params: {shots: 5}}
          train: {skip: true}
          eval: {command: "ask {prepare}", metrics: {acc: 'acc=(\\S+)'}}
    stages:
      prepare: {per: [lang], command: "prepare {lang} {args}"}
      train: {command: "train {prepare} {seed}"}
      eval: {command: "evaluate {train}"}
    report: {metric: acc}
"""


def finished(staged):
    staged.finish("prepare/*", lambda run: {"words": 9 if run.experiment == "tuned" else 5})
    staged.finish("train/*", {"loss": 2})
    staged.finish("eval/tuned*", lambda run: {"acc": 80 + 2 * run.replica, "speed": 1})
    staged.finish("eval/*", stdout="acc=60\n")
    return staged


def test_one_replica_is_complete_and_a_skipped_stage_is_no_gap(stage):
    staged = finished(stage(GRID))
    table = cells(staged, "--baseline", "prompting")
    assert (table["prompting"][0], table["tuned"][0][:12]) == ("60.00", "81.00 ± 1.41")
    assert "n=" not in str(table)
    assert list(cells(staged, "--metric", "loss"))[1:] == ["tuned"]
    assert list(cells(staged, "--metric", "words"))[1:] == ["all", "prompting"]
    summary = [row for row in staged.table("summary") if row["experiment"] == "prompting"]
    counts = {row["metric"]: (row["n"], row["expected"]) for row in summary}
    assert counts["acc"] == ("1", "1")
    assert "loss" not in counts
    run = staged.table("runs")[-1]
    assert (run["state"], run["prepare.shots"], run["loss"], run["note"]) == ("done", "5", "", "")


def test_status_the_dag_and_the_page_show_it(stage):
    staged = finished(stage(GRID))
    assert "prompting" in staged.expgrid("status").out
    drawing = staged.expgrid("dag", "--by", "experiment", "--format", "mermaid").out
    assert "<b>prepare</b> prompting" in drawing
    assert "<b>train</b> prompting" not in drawing
    refresh_links_and_tables(staged.open())
    assert "prompting" in (staged.root / "results/tables/report.html").read_text()
