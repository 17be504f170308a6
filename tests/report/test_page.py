"""results/tables/report.html"""

import os
import re
import runpy
import subprocess
from collections import Counter
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.report.overview.usage import Span
from expgrid.report.page import content
from expgrid.report.page.timeline import timeline
from report.staging import HOSTILE, HOUR, TAGGERS, require

CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = Counter(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def written(staged):
    refresh_links_and_tables(staged.open())
    return staged.root / "results/tables/report.html"


def test_the_page_of_a_half_finished_grid_has_every_part(large):
    page = Page(written(large).read_text())
    assert page.tags["circle"] == 295  # the replicas that have a result
    assert page.tags["figure"] == 10
    assert sum("--depth" in value for name, value in page.attributes if name == "style") == 59
    for expected in ("5.200 ± 0.158", "GPUs in use", "5 tasks failed", "ValueError: too large"):
        assert expected in page.text
    assert "100 tasks, 2 GPUs each" in page.text


def test_in_chromium_it_needs_no_network_and_text_stays_text(hostile, tmp_path):
    command = [require("chromium"), *CHROMIUM_FLAGS.split(), f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    command += ["--enable-logging=stderr", "--dump-dom", written(hostile).as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)

    page = Page(done.stdout)
    assert "CONSOLE" not in done.stderr  # where it would report a request that the page forbids
    assert not page.tags.keys() & {"script", "img", "link", "iframe"}
    assert {value[:1] for name, value in page.attributes if name.endswith("href")} == {"#"}
    assert all(value in page.text for value in HOSTILE if value.isprintable())
    assert "Heat map of <b>f_1</b> 100%" in page.text
    assert page.tags["circle"] == 31


@pytest.mark.parametrize(
    ("path", "title"),
    [
        ("config/config.yaml", "my project"),
        ("config.yaml", "my project"),
        ("config/ablations.yaml", "my project: ablations"),
        ("studies/tagging/config.yaml", "my project: tagging"),
    ],
)
def test_the_title_names_the_project_and_any_further_grid(stage, path, title):
    staged = stage()
    staged.write(path, TAGGERS)
    staged.expgrid("table", "--configfile", path)
    html = (staged.root / "results/tables/report.html").read_text()
    assert f"<title>{title} · expgrid</title>" in html
    assert f"<h1>{title}</h1>" in html
    assert f"<code>{path}</code>: 18 runs" in html


def test_without_graphviz_the_nodes_are_listed(stage, monkeypatch):
    staged = stage()
    monkeypatch.setenv("PATH", "")
    text = Page(written(staged).read_text()).text
    for expected in ("needs train net.es", "install Graphviz", "Nothing has run yet"):
        assert expected in text


def test_a_grid_without_metrics_has_a_page(stage):
    staged = stage("{experiments: {a: {}}, stages: {train: {command: train}}}")
    staged.finish()
    text = Page(written(staged).read_text()).text
    assert "no finished task reports a metric" in text
    assert "Tasks running" in text


def test_it_is_written_again_only_after_a_change(stage, monkeypatch):
    staged, drawn = stage(), []
    monkeypatch.setattr(content, "render", lambda _: drawn.append(1) or "page")
    changes = [
        lambda: None,
        lambda: staged.finish("train/net.*"),
        lambda: staged.finish("eval/net.*", {"acc": 1}),
        lambda: staged.write("results/eval/net.de.0/out/metrics.json", '{"acc": 2}'),
        lambda: staged.grid(TAGGERS.replace("metric: acc", "metric: acc, lower_is_better: true")),
        lambda: written(staged).unlink(),
    ]
    for count, change in enumerate(changes, 1):
        change()
        written(staged)
        written(staged)
        assert len(drawn) == count


def test_a_fault_in_drawing_leaves_the_tables_and_no_stale_page(stage, monkeypatch, capsys):
    staged = stage()
    written(staged)
    staged.finish("train/*")
    staged.finish("eval/*", {"acc": 1})
    monkeypatch.setattr(content, "timeline", lambda _: 1 / 0)
    assert not written(staged).exists()
    assert "report.html could not be drawn" in capsys.readouterr().err
    assert {row["n"] for row in staged.table("summary")} == {"3"}


def test_tables_that_cannot_be_written_leave_no_old_ones_but_still_print(stage):
    staged = stage()
    folder = written(staged).parent
    (folder / "summary.csv").unlink()
    (folder / "summary.csv").mkdir()
    with pytest.raises(IsADirectoryError):
        written(staged)
    assert [path.name for path in folder.iterdir()] == ["summary.csv"]
    outcome = staged.expgrid("table")
    assert "warning" in outcome.err
    assert "(n=0)" in outcome.out


def test_the_timeline_adds_up_gpus_and_leaves_out_long_pauses():
    week = 7 * 24 * HOUR
    spans = [Span(0, 2 * HOUR, 2, "done"), Span(HOUR, 2 * HOUR, 1, "failed")]
    chart = timeline([*spans, Span(0, HOUR, 0, "done"), Span(week, week + HOUR, 1, "done")])
    heights = {state: re.findall(r"V([^h]+)h", path) for state, path in chart.outlines.items()}
    assert heights["done"] == ["2"] * 200 + ["1"] * 100
    assert heights["failed"] == ["2"] * 100 + ["3"] * 100 + ["1"] * 100
    assert (chart.top, chart.cuts) == (3, [(200, "6.9 days")])


def test_make_pictures_draws_small_ones(tmp_path):
    require("dot")
    runpy.run_path(Path(__file__).parents[2] / "docs/pictures/make.py")["main"](tmp_path)
    for name, expected in {"dag.svg": "2 GPUs each", "status.svg": "GPU-hours used"}.items():
        assert expected in "".join(ElementTree.parse(tmp_path / name).getroot().itertext())
        assert (tmp_path / name).stat().st_size < 30_000
