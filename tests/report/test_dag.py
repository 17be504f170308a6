"""expgrid dag"""

import re
from xml.etree import ElementTree

import pytest

from expgrid.report.states import COLOURS
from report.staging import require

SVG = "{http://www.w3.org/2000/svg}"


def graph(staged, *words):
    """Each node's label and state by its title, and the edges between titles."""
    text = staged.expgrid("dag", "--format", "mermaid", *words).out
    nodes, titles = {}, {}
    for name, label, state in re.findall(r'(n\d+)\["(.*)"\]:::(\w+)', text):
        title, *facts = re.sub("</?b>", "", label).split("<br>")
        titles[name], nodes[title] = title, (*facts, state)
    return nodes, {(titles[a], titles[b]) for a, b in re.findall(r"(n\d+) --> (n\d+)", text)}


def test_a_small_selection_has_a_node_per_task_and_includes_what_it_needs(large):
    nodes, edges = graph(large, "eval/*-6.a[vw].0")
    assert nodes == {
        "prepare av": ("done", "done"),
        "prepare aw": ("done", "done"),
        "train model_size-6.av.0": ("failed (exit), 2 GPUs", "failed"),
        "train model_size-6.aw.0": ("done, 2 GPUs", "done"),
        "eval model_size-6.av.0": ("blocked", "blocked"),
        "eval model_size-6.aw.0": ("done", "done"),
    }
    assert len(edges) == 4
    assert ("prepare aw", "train model_size-6.aw.0") in edges


def test_600_runs_fold_into_counted_nodes(large):
    nodes, edges = graph(large)
    assert (len(nodes), len(edges)) == (13, 12)
    assert nodes["prepare"] == ("20 tasks", "20 done", "done")
    tally = "50 done, 2 running, 48 waiting"
    assert nodes["train model_size-1"] == ("100 tasks, 2 GPUs each", tally, "running")
    assert nodes["eval model_size-6"] == ("100 tasks", "45 done, 5 blocked, 50 waiting", "blocked")


def test_replicas_fold_first_and_the_user_can_choose(stage):
    staged = stage()
    assert graph(staged)[0]["train net.es"] == ("3 tasks, 1 GPU each", "3 waiting", "waiting")
    assert graph(staged, "--config", "cpu=true")[0]["train net.es"][0] == "3 tasks"
    assert list(graph(staged, "--by", "lang")[0])[:3] == ["train de", "train es", "train eu"]
    assert graph(staged, "--by", "stage")[1] == {("train", "eval")}
    assert len(graph(staged, "--unfold")[0]) == 36
    assert not (staged.root / "results/store").exists()


def test_the_picture_of_600_runs_fits_a_screen(large, tmp_path):
    require("dot")
    large.expgrid("dag", "-o", str(tmp_path / "dag.svg"))
    picture = ElementTree.parse(tmp_path / "dag.svg").getroot()
    width, height = map(float, picture.get("viewBox").split()[2:])
    assert width < 1280 * 0.75  # in points
    assert height < 720 * 0.75
    strokes = {path.get("stroke") for path in picture.iter(f"{SVG}path")}
    assert strokes >= {COLOURS[state] for state in ("done", "running", "failed", "blocked")}
    large.expgrid("dag", "-o", str(tmp_path / "dag.PNG"))
    assert (tmp_path / "dag.PNG").read_bytes().startswith(b"\x89PNG")


def test_a_browser_keeps_the_space_between_stage_and_name(stage):
    require("dot")
    picture = ElementTree.fromstring(stage().expgrid("dag", "--format", "svg").out)
    shown = "".join(text.text.strip(" ") for text in picture.iter(f"{SVG}text"))
    assert "train\N{NO-BREAK SPACE}net.es" in shown


def test_text_stays_text_in_graphviz(hostile):
    require("dot")
    picture = ElementTree.fromstring(hostile.expgrid("dag", "--format", "svg").out)
    assert any('(</td>"]\\N`&)' in text.text for text in picture.iter(f"{SVG}text"))


def test_text_stays_text_in_mermaid(hostile):
    facts = graph(hostile)[0]["train #95;a#95;"]
    assert facts[0] == "16 tasks, 1 GPU (#60;#47;td#62;#34;#93;#92;N#96;#38;) each"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "dag.svg"], "apt install graphviz"),
        (["-o", "dag.jpg"], "dag.jpg: unknown format"),
        (["-o", "none/dag.dot"], "No such file or directory"),
        (["--by", "lan"], 'did you mean "lang"?'),
        (["net.*", "--config", "select=base.*"], "no task matches"),
    ],
)
def test_refusals(stage, monkeypatch, words, message):
    staged = stage()
    monkeypatch.setenv("PATH", "")
    assert message in staged.expgrid("dag", *words, code=1).err
    assert not list(staged.root.glob("dag.*"))


def test_text_formats_need_no_graphviz(stage, monkeypatch):
    staged = stage()
    monkeypatch.setenv("PATH", "")
    for name, start in {"dag.dot": "digraph", "dag.mmd": "flowchart"}.items():
        staged.expgrid("dag", "-o", name)
        assert (staged.root / name).read_text().startswith(start)


def test_workers_hang_on_their_trainer(stage):
    staged = stage("""
        experiments: {a: {}}
        stages:
          train: {command: train}
          actor: {during: train, copies: 30, command: act}
    """)
    assert graph(staged, "actor")[0] == {
        "train a": ("waiting", "waiting"),
        "actor a": ("30 tasks", "30 waiting", "waiting"),
    }
    assert "n0 -> n1 [style=dashed" in staged.expgrid("dag").out
