import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from expgrid.importers import bin_folder
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.report.links_and_tables import refresh_links
from harness import wait_for
from harness.gpus import StandInGpus

SCRIPTS = {
    # Like the original, it takes a folder that exists for one that is prepared.
    "prepareExperiment.sh": """
        echo "prepare:$3" >> trace/starts
        [ ! -d "bin/$3" ] || exit 0
        cp -r "$2" "bin/$3"
        [ ! -e "trace/fail.prepare.$3" ] || exit 1
        echo "$1" > "bin/$3/lang"
    """,
    "train.sh": """
        . ./tools.sh "${2#bin/}" "$2"
        mkdir trace/gpu || touch trace/overlap
        (cd -P "$2" && test -f ../../train.sh && test -f lang) || exit 5
        printf '<%s>' "$SEED" "$@" >> "$2/model"
        [ ! -e trace/hold ] || hold
        rmdir trace/gpu
        echo trained
        [ ! -e "trace/fail.$name" ]
    """,
    "evaluate.sh": """
        echo "eval:${2#bin/}" >> trace/starts
        cp "$2/model" "$2/scored" && echo "$@"
    """,
}


@pytest.fixture
def batches(project):
    for name, text in SCRIPTS.items():
        project.write(name, text).chmod(0o755)
    project.write("templates/tagger/machine", "")

    def batches(experiments, langs=("es",), replicas=1):
        entries = [
            {"mode": "tsv", "expName": name, "template": "templates/tagger", "arguments": arguments}
            for name, arguments in experiments.items()
        ]
        text = f"langs = {[*langs]}\nnbReplicas = {replicas}\ntemplatesExperiments = {entries}\n"
        project.write("batches.py", text)
        return "batches.py"

    return batches


def test_runs_keep_their_names_and_versions_as_the_list_changes(imported, batches):
    before = imported(batches({"lr0.1": "-l 0.1", "lr0.01": "-l 0.01"}, ["no", "UD_A-B"], 2))
    assert [run.name for run in before.runs] == [
        f"{name}.{lang}.{i}"
        for name in ("lr0.1", "lr0.01")
        for lang in ("no", "UD_A-B")
        for i in (0, 1)
    ]
    assert len({*before.versions.values()}) == 24
    assert len(before.text.splitlines()) < 35
    assert before.tasks[-1].resources().time == 92 * 3600
    assert "replicas get their seed only as $SEED" in before.warnings

    after = imported(batches({"a b": "", "lr0.01": "-l 0.01"}, ["eu", "no"], 3), "--time", "1h")
    assert len(after.versions.items() & before.versions.items()) == 3 * 2


def test_the_file_may_print_and_import_its_neighbours(project, batches):
    project.write("conf/mine.py", "langs = ['es']")
    text = (project.root / batches({"a": ""})).read_text()
    text += "import os\nfrom mine import *\nprint('x: [')\nos.system('echo y: [')\nos.chdir('/')\n"
    (project.root / "conf/b.py").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    outcome = project.run("expgrid", "import", "conf/b.py")
    assert outcome.out.startswith("# Imported from conf/b.py.")
    assert sorted(outcome.err.splitlines()) == ["x: [", "y: ["]
    assert sorted(os.listdir(project.root / "conf")) == ["b.py", "mine.py"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("langs = [", "4: SyntaxError: '[' was never closed"),
        ("langs = lang", "4: NameError: name 'lang' is not defined"),
        ("raise SystemExit(2)", "4: SystemExit"),
        ("langs = 'es'", "4: langs must be a list"),
        ("langs = ['es', 'es']", '4: langs lists "es" twice'),
        ("nbReplicas = 0", "4: nbReplicas must be a whole number"),
        ("templatesExperiments *= 2", '3: templatesExperiments[1] is the second one named "a"'),
        ("del templatesExperiments[0]['mode']", "3: templatesExperiments[0] has no text under 'mo"),
        ("templatesExperiments[0]['expName'] = 'x/y'", "4: templatesExperiments[0]: 'x/y' cannot"),
        ("templatesExperiments[0]['arguments'] = '-a\\n-b'", "3: templatesExperiments[0] has a li"),
        (
            "templatesExperiments += [dict(templatesExperiments[0], expName='b', template='t')]",
            '4: the template "t" is not there',
        ),
        ("langs = ['es', 'ES']", " its grid would be refused: axes.lang: the names"),
    ],
)
def test_a_bad_file_is_named_with_its_line(project, refused, batches, line, message):
    with (project.root / batches({"a": ""})).open("a") as file:
        file.write(line)
    assert refused("batches.py").startswith(f"batches.py:{message}")


def test_the_scripts_run_in_order_and_a_second_launch_mends_only_what_failed(
    project, imported, batches
):
    StandInGpus(project, 1)
    project.write("bin/old.es.0/model", "precious")
    project.write("bin/old.es.1/model", "precious")
    project.write("trace/fail.prepare.a.es.0", "")
    project.write("trace/fail.b=1.es.1", "")
    experiments = {"a": "-n 'x y'", "b=1": "", "old": ""}
    grid = imported(batches(experiments, replicas=2), "--seed-option", "seed")
    assert "already there: bin/old.es.0, bin/old.es.1" in grid.warnings
    text = project.snakemake(code=1).err
    assert "bin/old.es.0: is already there" in project.expgrid("logs", "prepare/old.es.0").out
    assert "prepare/a.es.0 failed" in text
    assert project.states()["train/a.es.0"] == project.states()["eval/b_1.es.1"] == "blocked"
    before = project.starts()

    for path in project.root.glob("trace/fail.*"):
        path.unlink()
    project.snakemake("--config", "select=a*,b*")
    again = ["prepare:a.es.0", "a.es.0", "eval:a.es.0", "b=1.es.1", "eval:b=1.es.1"]
    assert project.starts() == sorted(before + again)

    def scored(name):
        return (project.root / "bin" / name / "scored").read_text()

    assert scored("a.es.0") == "<0><tsv><bin/a.es.0><-n><x y><--seed><0><--silent>"
    assert scored("b=1.es.1") == "<1><tsv><bin/b=1.es.1><--seed><1><--silent>" * 2
    assert (project.root / "results/train/a.es.1/stdout.log").read_text() == "trained\n"
    evaluated = (project.root / "results/eval/a.es.1/stdout.log").read_text()
    assert evaluated == "tsv bin/a.es.1 --silent\n"
    assert not (project.root / "trace/overlap").exists()
    assert os.listdir(project.root / "bin/old.es.0") == ["model"]
    assert (project.root / "bin/old.es.0/model").read_text() == "precious"


def test_other_arguments_never_meet_a_runs_files(project, imported, batches):
    def use(arguments):
        return imported(batches({"a": arguments}), "--gpus", "0")

    def trained(*arguments):
        return "".join(f"<0><tsv><bin/a.es.0><{word}><--silent>" for word in arguments)

    model = project.root / "bin/a.es.0/model"
    use("first")
    project.write("trace/hold", "")
    launch = project.start()
    project.wait_until_holding("a.es.0")
    launch.kill()

    use("second")
    project.snakemake(code=1)
    assert "an earlier version of this run is at work" in project.expgrid("logs", "train").out
    assert model.read_text() == trained("first")
    project.expgrid("cancel", "--stray")
    project.release()
    project.snakemake()
    assert model.read_text() == trained("second")
    assert (project.dir("train/a.es.0") / "a.es.0/scored").read_text() == trained("second")

    use("first")
    project.snakemake("--until", "train")
    assert model.read_text() == trained("first", "first")
    assert not model.with_name("scored").exists()

    # This is all that a launch does when everything has finished.
    refresh_links(Project(use("second").source, Options()).plan())
    assert {*project.states().values()} == {"done"}
    assert model.read_text() == trained("second")


@pytest.fixture
def lend(project):
    """Runs a shell line through bin_folder, as the task whose folder is `own`."""

    def lend(own, action, line, wait=True):
        (folder := project.root / "results/store" / own / "out").mkdir(parents=True, exist_ok=True)
        words = ["bin/a", str(folder), *action, "sh", "-c", line]
        command = [sys.executable, "-m", bin_folder.__name__, *words]
        if wait:
            return project.run(*command, code=None)
        return subprocess.Popen(command, cwd=project.root)

    return lend


def test_a_killed_preparation_starts_afresh_and_keeps_its_remains(project, lend):
    assert lend("prepare/1", ["create"], "mkdir bin/a; touch bin/a/half; kill -9 $PPID").code == -9
    assert "is already there" in lend("prepare/2", ["create"], "true").err
    assert lend("prepare/1", ["create"], "mkdir bin/a").code == 0
    assert [path.parent.name[:9] for path in project.root.rglob("half")] == ["a.earlier"]
    assert "left no such folder" in lend("prepare/2", ["create"], "true").err


def test_the_folder_is_held_from_before_it_exists(project, lend):
    line = "touch began; until [ -e end ]; do sleep 0.05; done; mkdir bin/a"
    with lend("prepare/1", ["create"], line, wait=False):
        try:
            wait_for((project.root / "began").exists)
            assert "is at work there" in lend("prepare/2", ["create"], "mkdir bin/a").err
        finally:
            project.write("end", "")


def test_bin_may_be_on_another_disk(project, lend):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as other_disk:
        (project.root / "bin").symlink_to(other_disk)
        lend("prepare/1", ["create"], "mkdir bin/a; ln -s nowhere bin/a/link")
        copy = ["copy", "results/store/prepare/1/out"]
        assert lend("train/1", copy, "echo 1 >> bin/a/model; kill -9 $PPID").code == -9
        assert lend("train/1", copy, "echo 2 >> bin/a/model").code == 0
        assert os.listdir(other_disk) == []
    home = project.root / "results/store/train/1/out/a"
    assert (home / "model").read_text() == "1\n2\n"
    assert (home / "link").readlink() == Path("nowhere")


def test_a_task_that_is_tried_at_the_terminal_leaves_the_real_folder_alone(
    project, imported, batches
):
    def everything():
        paths = (project.root / "results/store").rglob("*")
        return place.readlink(), {path: path.read_bytes() for path in paths if path.is_file()}

    imported(batches({"a": "real"}), "--gpus", "0")
    project.snakemake("train")
    place = project.root / "bin/a.es.0"
    before = everything()
    project.expgrid("run", "prepare")
    project.expgrid("run", "eval")
    project.write("trace/fail.a.es.0", "")
    project.expgrid("run", "train", "--set", "arguments=tried", code=1)
    assert everything() == before
    (scored,) = project.root.glob("results/.expgrid/scratch/eval*/out/a.es.0/scored")
    (model,) = project.root.glob("results/.expgrid/scratch/train*/out/a.es.0/model")
    assert ("<real>" in scored.read_text(), "<tried>" in model.read_text()) == (True, True)


def test_an_interrupted_folder_is_back_in_its_place_after_a_try(project, lend):
    lend("prepare/1", ["create"], "mkdir bin/a")
    copy = ["copy", "results/store/prepare/1/out"]
    lend("train/1", copy, "echo real >> bin/a/model; kill -9 $PPID")
    (project.root / "results/.expgrid/scratch").mkdir()
    lend("../.expgrid/scratch/1", copy, "echo tried >> bin/a/model; kill -INT $PPID")
    assert (project.root / "bin/a/model").read_text() == "real\n"
    assert (project.root / "results/.expgrid/scratch/1/out/a/model").read_text() == "tried\n"
