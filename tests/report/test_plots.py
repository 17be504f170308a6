"""expgrid plot, and the curves on the page."""

import json
import re
import statistics
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pytest

from expgrid.report.curves import Curve
from expgrid.report.freshness import is_shown
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.report.measurements import Measurements
from expgrid.report.plots.averaging import average
from expgrid.report.plots.learning import learning_chart
from expgrid.report.plots.sweeps import sweep_chart
from report.staging import HOSTILE, Staged

GRID = """
    axes: {lang: [de, no]}
    replicas: 3
    experiments:
      base: {}
      net: {sweep: {lr: [1e-3, 1e-1, 1e-2], depth: [1, 2]}}
    stages:
      train: {command: "train {lang} {args}", curves: log.csv}
    report: {metric: acc}
"""


def loss(run, step):
    return (1 + run.replica**2 + len(run.variant) + (run.axes["lang"] == "no")) / step


def log(run, steps=(1, 2, 4)):
    return "step,loss\n" + "".join(f"{step},{loss(run, step)}\n" for step in steps)


def scores(run):
    is_diverged = run.params.get("lr") == "1e-1" and run.replica == 0
    score = float(run.params.get("lr", 0)) + int(run.params.get("depth", 0)) + run.replica
    return {"acc": float("nan") if is_diverged else score}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    staged = Staged(tmp_path_factory.mktemp("plots") / "my project", GRID)
    staged.keep_running("train/base.no.2", files={"log.csv": lambda run: log(run, (1, 2)) + "4,0."})
    staged.finish("*", scores, files={"log.csv": log})
    return staged


def measured(staged):
    return Measurements(staged.open().plan())


def texts(svg):
    return [node.text for node in ElementTree.parse(svg).iterfind(".//{*}text")]


def curve(points):
    return Curve(*np.array(list(points.items()), dtype=float).T)


def test_a_line_per_variant_and_a_panel_per_axis_value_with_mean_and_deviation(study):
    measurements = measured(study)
    chart = learning_chart(measurements, "loss", runs := measurements.grid.runs)
    assert {title: len(lines) for title, lines in chart.panels.items()} == {"de": 7, "no": 7}
    line = chart.panels["no"]["base"]
    replicas = [run for run in runs if run.name.startswith("base.no")]
    values = [[loss(run, step) for run in replicas[:n]] for step, n in ((1, 3), (2, 3), (4, 2))]
    assert line.mean.tolist() == pytest.approx(list(map(statistics.mean, values)))
    assert line.std.tolist() == pytest.approx(list(map(statistics.stdev, values)))
    assert line.is_complete.tolist() == [True, True, False]
    assert chart.notes == ["Not done (running): train/base.no.2."]


def test_replicas_are_interpolated_between_their_own_steps_and_not_beyond():
    line, _ = average([curve({0: 0, 4: 8}), curve({1: 4, 2: 6, 6: 6})], 2, 100)
    assert line.x.tolist() == [0, 1, 2, 4, 6]
    assert line.mean.tolist() == [0, 3, 5, 7, 6]
    assert line.counts.tolist() == [1, 2, 2, 2, 1]


def test_a_replica_that_diverges_leaves_a_line_of_fewer_replicas():
    curves = [curve({1: 1, 2: value}) for value in (3, np.nan, np.inf, 1e308)]
    line, _ = average(curves, 4, 100)
    assert (line.mean.tolist(), line.counts.tolist()) == ([1, 3], [4, 1])


@pytest.mark.parametrize("is_log_x", [False, True])
def test_a_long_curve_is_averaged_in_intervals(is_log_x):
    steps = np.arange(100_000.0)
    curves = [Curve(steps, 2 * steps + shift) for shift in (0, 2)]
    line, is_merged = average(curves, 2, 50, is_log_x=is_log_x)
    assert is_merged
    assert 40 < len(line.x) <= 50
    assert line.mean == pytest.approx(2 * line.x + 1)
    assert line.std == pytest.approx(2**0.5)


def test_a_final_metric_against_a_parameter(study):
    measurements = measured(study)
    chart = sweep_chart(measurements, "acc", "lr", measurements.grid.runs, None)
    lines = chart.panels["de"]
    assert list(lines) == ["base", "net depth=1", "net depth=2"]
    assert (lines["base"].x.size, lines["base"].mean.tolist()) == (0, [1])
    assert lines["net depth=2"].x.tolist() == [1e-3, 1e-2, 1e-1]
    assert lines["net depth=2"].mean.tolist() == pytest.approx([3.001, 3.01, 3.6])
    assert lines["net depth=2"].is_complete.tolist() == [True, True, False]
    assert chart.is_log_x
    assert any(re.search(r"lr=1e-1.*1 NaN", note) for note in chart.notes)


def test_against_an_axis_there_is_no_panel_for_it(study):
    measurements = measured(study)
    chart = sweep_chart(measurements, "acc", "lang", measurements.grid.runs, None)
    assert (list(chart.panels), chart.ticks) == ([""], {0: "de", 1: "no"})


def test_the_figure_is_labelled_and_a_column_wide(study, tmp_path):
    said = study.expgrid("plot", "loss", "-o", str(svg := tmp_path / "a.svg")).err
    expected = {"loss", "step", "de", "no", "base", "mean ± sd over 3 replicas", "fewer replicas"}
    assert expected <= set(texts(svg))
    assert 'width="237.6pt"' in svg.read_text()
    assert min(map(float, re.findall(r"font(?:-size)?: ([\d.]+)px", svg.read_text()))) >= 7
    assert said == "note: Not done (running): train/base.no.2.\n"


def test_pdf_and_png(study, tmp_path):
    for name in ("a.pdf", "a.PNG"):
        words = ["--x", "lr", "-o", str(tmp_path / name), "--config", "select=*.de.*"]
        study.expgrid("plot", "acc", *words)
    assert (tmp_path / "a.PNG").read_bytes().startswith(b"\x89PNG")
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("los", 'did you mean "loss"?'),
        ("acc", "add --x PARAMETER"),
        ("acc --x dept", 'did you mean "depth"?'),
        ("acc --x lang --log-x", "not all values of lang are positive"),
        ("loss --x epoch", "curves: {file: LOG, step: epoch}"),
        ("loss -o a.jpg", "unknown format"),
        ("loss --width nan", "--width"),
        ("loss --ylim 2 1", "lower number first"),
    ],
)
def test_bad_requests(study, words, said):
    assert said in study.expgrid("plot", "-o", "a.pdf", *words.split(), code=1).err
    assert not list(study.root.glob("a.*"))


def test_a_log_that_cannot_be_read_is_named_in_the_plot_and_on_the_page(stage):
    staged = stage("{experiments: {a: {}}, stages: {train: {command: x, curves: log.json}}}")
    staged.finish(files={"log.json": '[{"step": 1, "lo'})
    cause = "train/a.0: log.json is malformed (cut short"
    assert cause in staged.expgrid("plot", "loss", "-o", "a.pdf", code=1).err
    refresh_links_and_tables(staged.open())
    assert cause in (staged.root / "results/tables/report.html").read_text()


def test_another_stages_unreadable_file_is_no_matter_for_a_curve(stage):
    staged = stage()
    staged.finish("train/*", '{"step": 1, "loss": 3}\n{"step": 2, "loss": 2}\n')
    staged.finish("eval/*", '{"acc": 0.')
    measurements = measured(staged)
    assert learning_chart(measurements, "loss", measurements.grid.runs).notes == []


def test_a_curve_in_quotes_is_drawn_once_the_grid_reports_it(stage):
    grid = "experiments: {a: {}}\nstages: {train: {command: x}}\n"
    staged = stage(grid)
    staged.finish("*", '{"step": 1, "loss": "3.5"}\n{"step": 2, "loss": "2"}\n')
    said = staged.expgrid("plot", "loss", "-o", "a.pdf", code=1).err
    assert 'logged as text, like "3.5"; add it to report.metric' in said
    staged.grid(grid + "report: {metric: loss}")
    measurements = measured(staged)
    (line,) = learning_chart(measurements, "loss", measurements.grid.runs).lines()
    assert line.mean.tolist() == [3.5, 2]


def test_text_stays_text_in_the_figure_and_on_the_page(stage):
    name = r"$\bad{$ <b>"
    grid = {
        "axes": {"text": [HOSTILE[0], HOSTILE[-2]]},
        "experiments": {"_a": {}},
        "stages": {"train": {"command": "train {text}", "curves": "log.json"}},
    }
    staged = stage(json.dumps(grid))
    staged.finish(files={"log.json": [{"step": 1, name: 1}]})
    staged.expgrid("plot", name, "--width=8", "-o", "a.svg")
    assert {name, "_a", HOSTILE[0], r"\x1b[2J\x07\u202eabc"} <= set(texts(staged.root / "a.svg"))
    refresh_links_and_tables(staged.open())
    html = (staged.root / "results/tables/report.html").read_text()
    assert r"<summary>$\bad{$ &lt;b&gt;</summary>" in html
    assert "<img" not in html


def test_the_page_draws_a_running_tasks_curve_and_follows_it(stage):
    staged = stage("{experiments: {a: {}}, stages: {train: {command: x, curves: '*.csv'}}}")
    staged.keep_running("*", files={"1.csv": "step,loss\n0,4\n1,2\n"})
    refresh_links_and_tables(staged.open())
    staged.write("results/train/a.0/out/2.csv", "step,loss\n4,0\n")
    assert not is_shown(staged.open().plan(ask_schedulers=False))
    refresh_links_and_tables(staged.open())
    html = (staged.root / "results/tables/report.html").read_text()
    assert 'd="M0 0 250 500 1000 1000h0"' in html


def test_status_and_current_tables_need_no_heavy_library(study):
    refresh_links_and_tables(study.open())
    script = """if True:
        import sys
        from expgrid import cli
        from expgrid.grid.load import Source
        from expgrid.plan.project import Options, Project
        from expgrid.report.links_and_tables import refresh_links_and_tables
        cli.main(["status"])
        refresh_links_and_tables(Project(Source.find(None), Options()))
        sys.exit(" ".join({"matplotlib", "pandas", "tensorboard"} & set(sys.modules)) or 0)
    """
    subprocess.run([sys.executable, "-c", script], cwd=study.root, check=True)
