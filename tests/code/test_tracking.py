"""What the hook and the reading of scripts put on record."""

import json
import os
import sys
from importlib.metadata import version

import pytest

from expgrid.hook.layout import Layout
from expgrid.runner.code.scripts import Scripts


def used(project, task):
    """The files and packages of its last attempt, as the results folder has them."""
    ids = project.record(task)["history"][-1]["code"]
    uses = [
        json.loads((project.root / f"results/store/.code/uses/{i}.json").read_text()) for i in ids
    ]
    return [
        dict(item for use in uses for item in use.get(key, ())) for key in ("files", "packages")
    ]


def grid_of(project, **commands):
    stages = {name: c if isinstance(c, dict) else {"command": c} for name, c in commands.items()}
    project.grid(json.dumps({"experiments": {"a": {}}, "stages": stages}))


def test_hydra_its_configs_and_its_packages(project):
    project.write(
        "app.py",
        """
        import hydra
        hydra.main("conf", "main", version_base=None)(lambda config: None)()
    """,
    )
    project.write("conf/main.yaml", "defaults: [{model: small}]")
    project.write("conf/model/small.yaml", "size: 1")
    project.write("conf/model/large.yaml", "size: 9")
    grid_of(project, train="{python} app.py")
    project.snakemake()
    files, packages = used(project, "train/a.0")
    assert sorted(files) == ["app.py", "conf/main.yaml", "conf/model/small.yaml"]
    assert packages["python"] == sys.version.split()[0]
    for name in ("hydra-core", "omegaconf", "pyyaml"):
        assert packages[name] == version(name)
    assert "numpy" not in packages


def test_another_interpreter_is_followed_however_its_path_is_set(project, environment):
    project.write("src/model.py", "")
    project.write("src/sitecustomize.py", "print('mine')")
    project.write("train.py", "import model")
    project.write("named.sh", "export PYTHONPATH=src\nexec python train.py")
    project.write("by_path.sh", 'PYTHONPATH=src "$1" train.py')
    project.write("ours.sh", f"PYTHONPATH=src {sys.executable} train.py")
    project.site(python=str(environment.bin / "python"), setup='PATH="$PWD/env/bin:$PATH"')
    grid_of(
        project,
        inline="PYTHONPATH=src {python} train.py",
        variable={"command": "{python} train.py", "env": {"PYTHONPATH": "src"}},
        named="sh named.sh",
        ours="sh ours.sh",
        blind="sh by_path.sh {python}",
    )
    text = project.snakemake().text
    for stage in ("inline", "variable", "named", "ours"):
        assert {"src/model.py", "src/sitecustomize.py"} <= used(project, f"{stage}/a.0")[0].keys()
        assert project.printed(f"{stage}/a.0") == "mine\n"
    assert "The imports of blind/a.0 are not on record" in text


def test_data_is_told_from_code_and_what_tasks_write_is_neither(project):
    large = project.write("data/large.bin", "x" * 3_000_000)
    for number in range(1500):
        project.write(f"images/{number % 30}/{number}.png", "pixels")
    project.write(".env", "KEY=a-secret")
    project.write(
        "train.py",
        """
        import glob, multiprocessing, os, subprocess
        open("data/large.bin").read(), open(".env").read(), open("made.yaml").read()
        subprocess.run("head -c 9 /dev/zero | dd of=last.ckpt; bash tools/outer.sh", shell=True)
        open("last.ckpt").read()
        open("cache.json", "a").write("more"), open("cache.json").read()
        for path in glob.glob("images/*/*"):
            open(path).close()
        if __name__ == "__main__":
            worker = multiprocessing.get_context("fork").Process(target=__import__, args=["late"])
            worker.start(), worker.join()
    """,
    )
    project.write("late.py", "")
    project.write("tools/outer.sh", "source tools/inner.sh")
    project.write("tools/inner.sh", "")
    grid_of(project, train="date +%N > made.yaml; {python} train.py")
    assert "too many files in images" in project.snakemake().text
    assert sorted(used(project, "train/a.0")[0]) == [
        *[".env", "data/large.bin", "late.py", "tools/inner.sh", "tools/outer.sh", "train.py"]
    ]
    kept = [path.read_text() for path in project.root.glob("results/store/.code/files/*")]
    assert not any("a-secret" in text or "pixels" in text or "xxx" in text for text in kept)

    os.utime(large, (1, 1))
    assert project.outdated() == {}
    with large.open("r+") as file:
        file.seek(1_500_000)
        file.write("y")
    assert project.outdated() == {"train/a.0": ["data/large.bin"]}
    assert "data/large.bin has changed" in project.expgrid("diff").out


def test_a_file_is_recorded_as_it_was_read_not_as_it_ends(project):
    project.write("model.py", "SCORE = 1\n")
    grid_of(project, train="{python} -c 'import model'; TRACE; hold")
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("model.py", "SCORE = 110\n")
    project.release()
    assert "1 finished task outdated by changes to model.py" in launch.finish()
    assert "-SCORE = 1\n+SCORE = 110\n" in project.expgrid("diff").out


def test_tables_name_the_releases_that_differ(project, environment):
    project.write("train.py", "import learn, lib.space; print('{\"score\": 1}')")
    project.grid("""
        experiments: {a: {params: {x: 1}}, b: {params: {x: 2}}}
        stages: {train: {command: "{python} train.py {x} > {dir}/metrics.json"}}
    """)
    environment.install("lib_space", "7", "lib/space")
    for release, select in (("1.0", "a.0"), ("2.0", "b.0")):
        environment.install("scikit_learn", release, "learn")
        project.snakemake("--config", f"select={select}")
    assert used(project, "train/a.0")[1]["lib-space"] == "7"
    assert project.outdated() == {}
    assert "package releases: scikit-learn (1.0 and 2.0)." in project.expgrid("table").out
    assert "scikit-learn (1.0 and 2.0)" in project.table("summary")[0]["note"]


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("source scripts/common", "scripts/common"),
        ('. "$(dirname "$0")/common"', "scripts/common"),
        ('source "${BASH_SOURCE%/*}/lib.sh"', "scripts/lib.sh"),
        ("bash $HERE/../deep/er.sh data.txt", "deep/er.sh"),
        ("cd deep && bash -x er.sh", "deep/er.sh"),
        ('python "$ROOT/my file.py" --data data.txt', "my file.py"),
        ("python -m deep", "deep/__main__.py"),
        ("# bash deep/er.sh", None),
        ("true  # not deep/er.sh", None),
        ("bash scripts/run.sh results/x.sh /bin/sh", None),
    ],
)
def test_the_scripts_that_a_script_names(tmp_path, line, found):
    names = ["scripts/common", "scripts/lib.sh", "deep/er.sh", "deep/__main__.py", "my file.py"]
    for name in (*names, "data.txt", "results/x.sh"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "scripts/run.sh").write_text(f"{line}\n")
    layout = Layout(str(tmp_path), str(tmp_path), f"{tmp_path}/results")
    assert Scripts.of("bash scripts/run.sh", layout).found == {"scripts/run.sh", found} - {None}


def test_commands_keep_their_own_use_of_pythonpath(project, environment):
    project.env.pop("PYTHONPATH", None)
    for name in ("at_root.py", "src/model.py"):
        project.write(name, "")
    project.write("src/run.py", "import model")
    project.write("scripts/run.py", "import at_root")
    child = "[sys.executable, '-c', 'import model'], env=os.environ | {'PYTHONPATH': 'src'}"
    project.write("parent.py", f"import os, subprocess, sys; subprocess.run({child}, check=True)")
    project.site(python=str(environment.bin / "python"), setup='PATH="$PWD/env/bin:$PATH"')
    grid_of(
        project,
        joined="export PYTHONPATH=$PYTHONPATH:src; {python} scripts/run.py",
        alone="! {python} scripts/run.py 2>/dev/null; echo $? PYTHONPATH=x",
        folder="export PYTHONPATH=src; python $PYTHONPATH/run.py",
        fallback="export PYTHONPATH=${PYTHONPATH:-src}; python -m run",
        child="{python} parent.py",
    )
    project.snakemake()
    assert project.printed("alone/a.0") == "0 PYTHONPATH=x\n"
    for stage in ("folder", "fallback", "child"):
        assert "src/model.py" in used(project, f"{stage}/a.0")[0]


def test_a_config_is_followed_unless_the_task_made_it(project):
    for name in ("sizes.json", "base.yaml", "opened.json", "prompt.txt"):
        project.write(name, "1")
        os.utime(project.root / name, (1, 1))
    project.write(
        "train.py",
        """
        for name in ("sizes.json", "prompt.txt", "kept.yaml", "gone_0.yaml"):
            open(name).read()
        open("opened.json", "r+").read()
    """,
    )
    made = "cp base.yaml kept.yaml; cat base.yaml > gone_$((0)).yaml"
    grid_of(project, train=f"TRACE; hold; {made}; {{python}} train.py; rm gone_0.yaml")
    launch = project.start()
    project.wait_until_holding("a.0")
    project.write("prompt.txt", "edited before it was read")
    project.release()
    launch.finish()
    assert project.outdated() == {}
    followed = ["opened.json", "prompt.txt", "sizes.json", "tools.sh", "train.py"]
    assert sorted(used(project, "train/a.0")[0]) == followed
