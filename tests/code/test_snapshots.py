"""`snapshot: true`: what tasks see, and where their files go."""

import json
import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest
from setuptools.command.editable_wheel import _finder_template

from expgrid.control.project_files import ProjectFiles
from expgrid.store.execution import Execution
from harness import wait_for
from report.staging import require


def grid_of(project, replicas=1, **commands):
    """Each stage waits for the stage `gate`, which holds."""
    stages = {"gate": {"per": [], "command": "set -- gate {dir}; . ./tools.sh; hold"}}
    for name, command in commands.items():
        stages[name] = {"needs": ["gate"]} | (
            command if isinstance(command, dict) else {"command": command}
        )
    grid = {"snapshot": True, "replicas": replicas, "experiments": {"a": {}}, "stages": stages}
    project.grid(json.dumps(grid, indent=1))


def launched(project):
    launch = project.start()
    project.wait_until_holding("gate")
    return launch


def test_init_turns_it_on_and_it_is_otherwise_off(project):
    assert "\nsnapshot: true" in (project.root / "config/config.yaml").read_text()
    project.grid("{experiments: {a: {}}, stages: {train: {command: pwd -P}}}")
    project.snakemake()
    assert project.printed("train/a.0") == f"{project.root}\n"


def test_a_branch_is_switched_under_modules_and_editable_installs(project, environment):
    for package in ("src/by_finder", "src/removed", "flat"):
        project.write(f"{package}/__init__.py", "")
        project.write(f"{package}/__main__.py", "from . import part")
        project.write(f"{package}/part.py", "print('committed')")
    project.write("elsewhere/listed/part.py", "print('committed')")
    (environment.site / "listed.pth").write_text(f"{project.root}/elsewhere\n")
    mapping = {name: f"{project.root}/src/{name}" for name in ("by_finder", "removed")}
    (environment.site / "finder.py").write_text(_finder_template("x", mapping, {}))
    (environment.site / "finder.pth").write_text("import finder; finder.install()\n")
    project.git("init", "-q")
    project.git("add", "src", "flat", "elsewhere")
    project.git("commit", "-qm", "first")
    project.git("checkout", "-qb", "other")
    for path in project.root.glob("[sfe][rl]*/**/part.py"):
        path.write_text("print('other')")
    shutil.rmtree(project.root / "src/removed")
    project.git("commit", "-qam", "second")
    project.git("checkout", "-q", "-")
    project.write("flat/part.py", "print('uncommitted')")
    grid_of(
        project,
        flat="{python} -m flat",
        listed="{python} -c 'import listed.part'",
        finder="{python} -m by_finder",
        removed="{python} -m removed",
        git="git status --short flat",
    )
    launch = launched(project)
    project.git("checkout", "-qf", "other")
    project.write("flat/part/__init__.py", "print('a later package')")
    project.release()
    launch.finish()

    printed = {stage: project.printed(f"{stage}/a.0") for stage in ("listed", "finder", "removed")}
    assert set(printed.values()) == {"committed\n"}
    assert project.printed("flat/a.0") == "uncommitted\n"
    assert project.printed("git/a.0") == " M flat/part.py\n"
    assert project.outdated()["finder/a.0"] == ["src/by_finder/part.py"]


def test_a_file_that_comes_later_is_seen_unless_it_is_code_or_an_input(project):
    project.write("data/first.txt", "")
    project.write("../beside/corpus", "beside\n")
    command = "ls data; cat late.txt ../beside/corpus; ls *.py || echo none"
    grid_of(project, train={"inputs": ["data"], "command": command})
    launch = launched(project)
    for name in ("data/second.txt", "late.txt", "late.py"):
        project.write(name, "late\n")
    project.release()
    launch.finish()
    assert project.printed("train/a.0").split() == ["first.txt", "late", "beside", "none"]


@pytest.mark.parametrize("disk", ["the same", "another"])
def test_no_file_that_a_command_writes_is_lost(project, disk, request):
    for name in ("tracked.csv", "rewritten.txt", "edited.txt", "ignored.log"):
        project.write(name, "first\n")
    project.write(
        "save.py",
        """
        import os, sys
        open("from_python.log", "a").write(sys.argv[1] + "\\n")
        open("new", "w").write("saved\\n"), os.replace("new", "ignored.log")
    """,
    )
    project.write(".gitignore", "ignored.log\nresults\n")
    grid_of(
        project,
        replicas=2,
        train="""TRACE; {python} save.py {seed}
            echo {seed} >> tracked.csv; echo {seed} >> new.csv; echo {seed} > same_name.txt
            mkdir -p logs/deep; echo {seed} > logs/deep/{seed}; echo task > edited.txt
            echo second > rewritten.txt; echo 'X = 1' > made.py
            ln -s "$PWD/rewritten.txt" {dir}/link; echo "$PWD/rewritten.txt" > {dir}/path; hold""",
        eval='cat rewritten.txt made.py {train}/link "$(cat {train}/path)"',
    )
    if disk == "another":
        other = Path(tempfile.mkdtemp(dir="/dev/shm"))
        request.addfinalizer(lambda: shutil.rmtree(other))
        (project.root / "results").symlink_to(other)
    launch = launched(project)
    project.release("gate")
    project.wait_until_holding("a.0", "a.1")
    project.write("edited.txt", "user\n")
    project.release()
    launch.finish()

    def lines(pattern):
        return sorted(line for p in project.root.glob(pattern) for line in p.read_text().split())

    assert lines("tracked.csv") == ["0", "1", "first"]
    for pattern in ("new.csv", "from_python.log", "same_name*.txt", "logs/deep/*"):
        assert lines(pattern) == ["0", "1"]
    assert (lines("rewritten*"), lines("ignored*")) == (["second"], ["saved"])
    assert (lines("edited.txt"), lines("edited.*.txt")) == (["user"], ["task", "task"])
    assert re.search(
        r"others changed files .* edited\.\w+\.txt", project.record("train/a.0")["detail"]
    )
    assert project.printed("eval/a.1") == "second\nX = 1\nsecond\nsecond\n"
    assert project.outdated() == {}
    assert not list(project.root.glob("results/store/*/*/work*"))


def test_the_next_launch_returns_the_files_of_a_killed_runner(project):
    project.write("model.py", "")
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages:
          train:
            command: |
              {python} -c 'import model'; echo kept > notes.txt; TRACE; hold
    """)
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.kill()
    execution = Execution(str(project.dir("train/a.0").parent))
    os.kill(execution.lease().holder().process["pid"], signal.SIGKILL)
    project.release()
    wait_for(lambda: project.states()["train/a.0"] == "waiting")
    project.write("model.py", "EDITED = True")
    project.snakemake()
    assert (project.root / "notes.txt").read_text() == "kept\n"
    assert (project.starts(), project.outdated()) == (["a.0"], {"train/a.0": ["model.py"]})


def test_an_interrupted_task_keeps_its_code_and_a_failed_one_takes_the_new(project):
    project.write("run.sh", "echo old; [ $1 = interrupted.0 ]")
    project.grid("""
        snapshot: true
        experiments: {interrupted: {}, failed: {}}
        stages: {train: {command: "sh run.sh {run}; TRACE; hold"}}
    """)
    launch = project.start()
    project.wait_until_holding("interrupted.0")
    wait_for(lambda: project.states()["train/failed.0"] == "failed")
    launch.kill()
    execution = Execution(str(project.dir("train/interrupted.0").parent))
    os.kill(execution.lease().holder().process["pid"], signal.SIGTERM)
    wait_for(lambda: project.states()["train/interrupted.0"] == "waiting")
    project.write("run.sh", "echo new")
    project.expgrid("gc", "--yes")
    project.release()
    project.snakemake()
    assert project.printed("train/interrupted.0") == "old\nold\n"
    assert project.printed("train/failed.0") == "old\nnew\n"


def test_equal_code_is_stored_once_and_gc_frees_what_no_result_ran(project):
    def copies(text):
        paths = (path for path in project.root.glob("results/**/*") if path.is_file())
        return sum(path.read_bytes() == text for path in paths)

    project.write("unused.py", "OLD = 1")
    project.grid("{snapshot: true, experiments: {a: {}}, stages: {train: {command: pwd}}}")
    project.snakemake()
    os.utime(project.root / "unused.py", (1, 1))
    project.snakemake("-F")
    assert (
        copies(b"OLD = 1") == len(list(project.root.glob("results/store/.code/snapshots/*"))) == 1
    )
    project.write("unused.py", "NEW = 1")
    project.snakemake("-F")
    assert "2 files of old code and snapshots" in project.expgrid("gc").out
    assert (copies(b"OLD = 1"), copies(b"NEW = 1")) == (1, 1)
    project.expgrid("gc", "--yes")
    assert (copies(b"OLD = 1"), copies(b"NEW = 1")) == (0, 1)


def test_a_purged_snapshot_fails_the_task_and_the_next_launch_mends_it(project):
    grid_of(project, train="true")
    launch = launched(project)
    shutil.rmtree(project.root / "results/store/.code")
    (project.root / "config/README.md").unlink()
    project.release()
    assert "cannot unpack its snapshot: its files are gone" in launch.finish(code=1)
    assert not (project.root / "config/README.md").exists()  # though the gate had a copy
    project.snakemake()


@pytest.mark.parametrize("has_git", [True, False])
def test_what_is_copied_and_what_is_data(tmp_path, has_git, monkeypatch):
    copied = [
        "a.py",
        "conf/x.yaml",
        "mixed/small.txt",
        "nested/b.py",
        "nested/keep.log",
        "é \n.txt",
    ]
    others = [
        "x.log",
        "nested/y.tmp",
        "env/pyvenv.cfg",
        "results/a.py",
        "sets/README",
        "sets/raw/z",
    ]
    many = [f"corpus/{n}.json" for n in range(201)] + [f"flat/{n}.png" for n in range(1001)]
    for name in (*copied, *others, *many, "flat/get.py", "mixed/large.bin"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("x" * 2**21 if "large" in name else "x")
    (tmp_path / ".gitignore").write_bytes(b"\xef\xbb\xbf*.log\r\nraw/\r\n")
    (tmp_path / "nested/.gitignore").write_text("*.tmp\n!keep.log\n")
    os.mkfifo(tmp_path / "pipe")
    if has_git:
        for folder in (tmp_path, tmp_path / "conf"):
            subprocess.run(["git", "init", "-q", folder], check=True)
    else:
        monkeypatch.setenv("PATH", "")
    selection = ProjectFiles(str(tmp_path), f"{tmp_path}/results").select()
    assert sorted(selection.copied) == sorted([*copied, ".gitignore", "nested/.gitignore"])
    assert selection.data == ["corpus/", "flat/", "mixed/large.bin", "sets/"]
    assert {"env", "results", "x.log", "nested/y.tmp", "pipe"} < set(selection.in_place)


def test_tools_act_on_what_a_link_stands_for(project):
    names = (
        "data/a.txt",
        "cache/old",
        "logs/old",
        "swapped/old",
        "best.pt",
        "copied/old",
        "feats/x",
    )
    for name in (*names, "lib/raw/hidden.txt"):
        project.write(name, "old\n")
    project.write(".gitignore", "/data\ncache\nlogs\nswapped\nbest.*\nfeats\nraw\nresults\n")
    project.write("lib/walk.py", "import pathlib; list(pathlib.Path('lib').rglob('*.txt'))")
    clear = "import shutil, os; shutil.rmtree('logs'); os.mkdir('logs'); open('logs/new', 'w')"
    grid_of(
        project,
        prepare=f"""cp -r data {{dir}}/data; rm {{dir}}/data/*.txt
            tar cf {{dir}}/tar data; tar tf {{dir}}/tar; find data -type f
            rm -rf cache/ copied; mkdir cache copied; touch cache/new copied/new
            {{python}} -c "{clear}"
            mkdir -p s/swapped; touch s/swapped/new; tar cf - -C s swapped | tar xf -
            mv best.pt best.bak; echo new > best.pt; /bin/cp -r feats {{dir}}/""",
        train="echo cache/* logs/* swapped/* copied/*; {python} lib/walk.py",
    )
    project.edit(
        '"train": {\n   "needs": [\n    "gate"', '"train": {\n   "needs": [\n    "prepare"'
    )
    project.release()
    project.snakemake()

    def text(name):
        return (project.root / name).read_text()

    assert [text(name) for name in ("data/a.txt", "best.bak", "best.pt")] == ["old\n"] * 2 + [
        "new\n"
    ]
    assert project.printed("prepare/a.0").split() == ["data/", "data/a.txt", "data/a.txt"]
    assert project.printed("train/a.0") == "cache/new logs/new swapped/new swapped/old copied/new\n"
    project.write("feats/x", "edited\n")
    assert text("results/prepare/a.0/out/feats/x") == "old\n"
    assert len(list(project.root.glob(".expgrid-removed/*/old"))) == 3
    assert "may have skipped the linked lib/raw" in project.table("runs")[0]["note"]


def test_code_that_is_put_into_a_folder_that_a_task_made_is_code(project):
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages:
          prepare: {command: "mkdir made few; touch few/x $(seq -f made/%g 1001)"}
          train: {command: "{python} made/load.py"}
    """)
    project.snakemake("prepare")
    project.write("made/load.py", "open('few/sizes.json').read()")
    project.write("few/sizes.json", "1")
    project.snakemake()
    project.write("made/load.py", "EDITED = True")
    project.write("few/sizes.json", "2")
    assert project.outdated() == {"train/a.0": ["few/sizes.json", "made/load.py"]}


def test_a_path_far_above_the_project_is_reached_if_the_task_names_it(project):
    project.write("corpus", "far\n")
    project.run("expgrid", "init", "one/two/three")
    project.root /= "one/two/three"
    project.grid("""
        snapshot: true
        experiments: {a: {}}
        stages: {train: {command: cat ../../../corpus, inputs: ../../../corpus}}
    """)
    project.snakemake()
    assert project.printed("train/a.0") == "far\n"


@pytest.mark.parametrize(
    "command",
    [
        "mv out/m.ckpt final.ckpt; rm -r out",
        "mkdir to; mv out/* to/ && rm -r out",
        "cp -r out bak && rm -r out",
        "cp -a out tmp; rm -rf tmp/cache/*; echo new > tmp/m.ckpt",
        "mv cache old; mkdir cache; rm -r cache; mv old cache",
        "mv cache old; rm -r old",
        "rm -r cache/",
        "rm out || true",
        "rm -r out; mkdir out; echo out/config.yaml > out/config.yaml",
        "mkdir new; rsync -a --delete --exclude keep new/ cache/; rsync -a out/ copy",
    ],
)
def test_the_project_ends_as_it_would_without_a_snapshot(project, command):
    if "rsync" in command:
        require("rsync")
    names = ("out/config.yaml", "out/m.ckpt", "out/cache/k", "cache/keep", "cache/other")
    plain = project.root.with_name("plain")
    for path, name in (
        (top / "in" / name, name) for top in (project.root, plain) for name in names
    ):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{name}\n")
    project.write("in/.gitignore", "*.ckpt\ncache\n")
    subprocess.run(["bash", "-ec", command], cwd=plain / "in", check=True)
    stages = {"train": {"command": f"cd in; {command}"}}
    project.grid(json.dumps({"snapshot": True, "experiments": {"a": {}}, "stages": stages}))
    project.snakemake()

    def contents(top):
        paths = (path for path in top.rglob("*") if not path.is_dir() and path.name[0] != ".")
        return {str(path.relative_to(top)): path.read_text() for path in paths}

    assert contents(project.root / "in") == contents(plain / "in")
