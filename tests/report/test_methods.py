"""expgrid methods"""

import json
import re
import shutil
import subprocess
from importlib.metadata import version

import pytest
from markdown_it import MarkdownIt

from expgrid.gpus.probe import model_among
from expgrid.store.code_archive import CodeArchive
from harness.gpus import StandInGpus
from report.staging import HOSTILE, HOUR, Staged, compile_latex

STUDY = """
    axes: {lang: [de, es]}
    replicas: 2
    params: {epochs: 3}
    experiments:
      base: {replicas: 1}
      net: {sweep: {lr: [0.10, 1e-3, 5]}, params: {width: 8}}
    overrides: [{when: {experiment: net, lang: es}, params: {width: 16}}]
    stages:
      prepare: {per: [lang], command: "prepare {lang}"}
      train:
        command: "train {args} --seed {seed}"
        resources: {gpus: 2, cpus: 4, gpu_type: v100}
    report: {metric: acc, select_on: "min:dev"}
"""
COMMIT = "0123456789abcdef" * 2 + "01234567"


def scores(run):
    is_best = (run.params.get("lr") == "0.10") == (run.axes["lang"] == "de")
    return {"acc": 1, "dev": float("nan") if run.name == "net_lr-0.10.es.1" else 2 - is_best}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """The rate 5 is never tried. `base` has records from before they named the card."""
    staged = Staged(tmp_path_factory.mktemp("study") / "my project", STUDY)
    archive = CodeArchive(str(staged.root / "results"))

    def ran(release, commit=COMMIT):
        use = archive.add_use({"packages": [["numpy", "2.1"], ["torch", release]]})
        return {"git": commit, "code": [use]}

    staged.finish("prepare/*", seconds=HOUR / 4, cpus=1)
    staged.finish("train/base.de.0", scores, seconds=10 * HOUR)
    staged.expgrid("reset", "train/base.de.0")
    staged.finish("train/base*", scores, **ran("2.4", f"{COMMIT}-dirty"))
    on_a100 = {"gpu_model": "NVIDIA A100", "cpus": 8, **ran("2.5")}
    staged.fail("train/net_lr-1e-3.de.1", reason="oom", **on_a100)
    staged.finish("train/net_lr-[01]*", scores, **on_a100)
    record = staged.record("train/net_lr-0.10.de.0")
    crash = {"outcome": "exit", "gpu_model": "Tesla T4", "git": "mended since", "started": 0}
    record["history"].insert(0, record["history"][0] | crash | {"ended": HOUR / 2})
    staged.write("results/train/net_lr-0.10.de.0/record.json", json.dumps(record))
    return staged


def lines_of(text):
    return [re.sub(" {3,}", " | ", line.strip()) for line in text.splitlines()]


def test_values_that_were_tried_and_chosen_and_the_seeds(study):
    lines = lines_of(study.expgrid("methods").out)
    assert "The grid has 14 runs, of 4 variants in 2 experiments." in lines
    tried = lines.index("In net, 2 of 3 variants were tried:")
    assert lines[tried + 2 : tried + 5] == [
        "- lr: 0.10, 1e-3",
        "- width, set by overrides: 8, 16",
        "- fixed: epochs = 3",
    ]
    chosen = lines.index("Values were chosen by the lowest mean dev over replicas:")
    assert lines[chosen + 2 : chosen + 4] == [
        "- net for de: lr = 0.10 (provisional: some replicas have no value)",
        "- net for es: lr = 1e-3 (provisional: some replicas have no value)",
    ]
    assert "- base: 1 replica, with the seed 0" in lines
    assert "- net: 2 replicas, with the seeds 0, 1" in lines
    other = study.expgrid("methods", "--select-on=max:dev", "--config", "select=*-[01]*.es.*").out
    assert (
        "- net for es: lr = 1e-3\n\nNot chosen, since replicas diverged: net_lr-0.10.es." in other
    )


def test_failures_and_hours_by_stage_and_card(study):
    lines = lines_of(study.expgrid("methods").out)
    expected = [
        "Of 14 runs: 9 done, 1 failed, 4 waiting.",
        "- train: 1 ran out of memory (net_lr-1e-3.de.1)",
        "- train: 1 crashed",
        "- dev: 1 (net_lr-0.10.es.1)",
        "prepare | none | 2 | 0 | 0.5",
        "train | NVIDIA A100 | 8 | 16 | 64",
        "train | Tesla T4 | 1 | 1 | 4",
        "train | v100 (as requested) | 2 | 4 | 8",
        "total | 13 | 21 | 76.5",
        "Of these, failed attempts took 3 GPU-hours and 12 CPU-hours.",
        "train | v100 (as requested) | 1 | 20 | 40",
    ]
    assert [line for line in lines if line in expected] == expected
    assert "GPU-hours used: 41 (3 in attempts that failed, 20 on" in study.expgrid("status").out


def test_commits_and_releases_are_those_of_the_attempts_that_count(study):
    assert lines_of(study.expgrid("methods").out)[-7:] == [
        "- none on record: 2 tasks",
        f"- {COMMIT}, with uncommitted changes: 2 tasks",
        f"- {COMMIT}: 7 tasks",
        "",
        "They imported these Python packages: numpy 2.1, torch 2.4 (2 tasks) and 2.5 (7 tasks).",
        "",
        "The packages of 2 tasks are not on record.",
    ]


@pytest.mark.parametrize(
    ("command", "experiment", "seeds"),
    [
        ("train", "{}", "2 replicas, with no seed on record"),
        (
            "train {args}",
            "{replicas: 1, sweep: {seed: [7, 42]}}",
            "1 replica, with the seeds 7, 42",
        ),
        ("train {replica}", "{}", "2 replicas, with the seeds 0, 1"),
    ],
)
def test_seeds_are_what_the_commands_were_given(stage, command, experiment, seeds):
    staged = stage(f"""
        replicas: 2
        experiments: {{a: {experiment}}}
        stages: {{train: {{command: "{command}"}}}}
    """)
    assert "no task of this grid has run" in staged.expgrid("methods", code=1).err
    staged.finish()
    assert f"- a: {seeds}\n" in staged.expgrid("methods").out


def test_an_axis_may_hold_the_seeds(stage):
    staged = stage("""
        axes: {seed: [7, 42]}
        experiments: {a: {}}
        stages: {train: {command: "train {seed}"}}
    """)
    staged.finish()
    assert "with the seeds 7, 42\n" in staged.expgrid("methods").out


def test_text_stays_text_and_the_latex_compiles(hostile, study, tmp_path):
    text = hostile.expgrid("methods").out
    printable = [value for value in HOSTILE if value.isprintable()]
    assert all(value in text for value in printable)
    assert "\x1b" not in text

    markdown = hostile.expgrid("methods", "--format=markdown").out
    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(markdown)
    inline = [child for token in tokens if token.type == "inline" for child in token.children]
    assert {child.type for child in inline} == {"text"}
    rendered = "\n".join(child.content for child in inline)
    assert all(value in rendered for value in (*printable, '</td>"]\\N`& (as requested)'))

    compile_latex(hostile.expgrid("methods", "--format=latex").out, tmp_path)
    assert "Overfull" not in compile_latex(study.expgrid("methods", "--format=latex").out, tmp_path)


def test_a_real_launch_is_described_from_its_records_alone(project):
    StandInGpus(project, 2)
    project.write("train.py", "import yaml\n")
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: "{python} train.py", inputs: [train.py], resources: {gpus: 2, cpus: 3}}
    """)
    git = ["git", "-C", project.root, "-c", "user.name=t", "-c", "user.email=t@example.org"]
    for words in (["init"], ["add", "train.py"], ["commit", "-m", "Begin"], ["rev-parse", "HEAD"]):
        commit = subprocess.run([*git, *words], check=True, capture_output=True, text=True).stdout
    project.snakemake()
    (attempt,) = project.record("train/a.0")["history"]
    assert (attempt["gpu_model"], attempt["cpus"]) == ("Tesla V100-SXM2", 3)

    shutil.rmtree(project.root / ".git")
    (project.root / "train.py").unlink()
    described = project.expgrid("methods")
    assert re.search(r"train +Tesla V100-SXM2 +1 ", described.out)
    assert f"- {commit.strip()}: 1 task\n" in described.out
    assert f"pyyaml {version('pyyaml')}" in described.out
    assert described.err.endswith("cannot be seen: train.py.\n")


def test_in_a_job_the_card_is_named_only_where_that_is_certain(project, monkeypatch):
    gpus = StandInGpus(project, 2)
    monkeypatch.setenv("PATH", project.env["PATH"])
    assert model_among([]) == "Tesla V100-SXM2"
    (gpus.folder / "gpus").write_text("0, GPU-0, 9, 1, Tesla T4\n1, GPU-1, 9, 1, NVIDIA A100\n")
    assert [model_among(devices) for devices in (["1"], [])] == ["NVIDIA A100", ""]
    (gpus.folder / "fault").write_text("Unable to determine the device handle")
    assert model_among(["1"]) == ""
