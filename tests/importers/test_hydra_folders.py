"""Each imported Hydra job has an output folder of its own, and `check` tells where none has."""

import sys

import pytest

from expgrid.grid.script import render_script

APP = """
    import hydra
    from hydra.core.hydra_config import HydraConfig

    @hydra.main(version_base=None)
    def main(config):
        print(config.n, HydraConfig.get().runtime.output_dir)

    main()
"""
SHARED = "Hydra runs that start in the same second share an output folder"
ENTRY = ("--entry", "python main.py", "--gpus", "0")


@pytest.fixture(autouse=True)
def app(project):
    project.write("main.py", APP)


def give_results(project, grid):
    for task in grid.tasks:
        (project.root / f"results/store/train/{task.version}-0123abcd").mkdir(parents=True)


def test_a_job_writes_under_its_own_folder_wherever_the_project_is(project, imported, write_jobs):
    write_jobs(a={"+n": 1})
    before = imported("jobs", *ENTRY)
    assert before.file.stages["train"].command.endswith(" hydra.run.dir={dir}")

    project.root = project.root.rename(project.root.with_name("josé's (old), a=b"))
    (task,) = imported("jobs", *ENTRY).tasks
    assert task.version == before.tasks[0].version
    folder = project.root / "out"
    script = render_script(task, lambda _: str(folder), sys.executable)
    assert project.run("bash", "-c", script).out == f"1 {folder}\n"


def test_lines_write_under_their_own_folders(project, imported):
    lines = ["python main.py +n=1 --config-dir . 2>&1 | cat # one", "cd . && python -m main '+n=2'"]
    project.write("list.txt", "\n".join([*lines, "python -c pass tools.py"]))
    *apps, other = imported("list.txt", "--gpus", "0").tasks
    assert other.runs[0].params["line"] == "python -c pass tools.py"
    project.snakemake()
    for n, task in enumerate(apps, 1):
        assert project.printed(str(task)) == f"{n} {project.dir(str(task))}\n"
    assert not (project.root / "outputs").exists()


@pytest.mark.parametrize("source", [("jobs", *ENTRY), ("list.txt",)])
def test_importing_again_keeps_a_command_that_has_results(project, imported, write_jobs, source):
    write_jobs(a={"+n": 1})
    project.write("list.txt", "python main.py +n=1\n")
    with_folder = imported(*source)
    assert with_folder.warnings == ""
    project.edit(
        " hydra.run.dir={dir}" if "jobs" in source else " hydra.run.dir=\"'$EXPGRID_DIR'\"", ""
    )
    as_released = type(with_folder)(with_folder.source)
    give_results(project, as_released)

    write_jobs(b={"+n": 2})
    project.write("list.txt", "python main.py +n=1\npython main.py +n=2\n")
    again = imported(*source)
    assert again.tasks[0].version == as_released.tasks[0].version != with_folder.tasks[0].version
    assert SHARED in again.warnings


def test_a_folder_of_the_users_own_is_kept(project, imported, write_jobs, words_of):
    write_jobs(a={"hydra.run.dir": "mine"})
    grid = imported("jobs", "--entry", "show")
    assert (words_of(grid.tasks[0]), grid.warnings) == (["hydra.run.dir=mine"], "")
    write_jobs(b={"n": 1})
    assert "set hydra.run.dir in every job" in imported("jobs", "--entry", "show").warnings


def test_a_batch_script_is_left_as_it_is_with_a_warning(project, imported):
    project.write(
        "a.sh", "python main.py hydra.run.dir=$OUT\nsrun python -u main.py -m \\\n +n=1,2"
    )
    said = imported("a.sh").warnings
    assert said.count(SHARED) == 1
    assert f"a.sh:3: {SHARED}; add hydra.sweep.dir=" in said


@pytest.mark.parametrize(
    ("command", "warnings"),
    [
        ("train {args:hydra}", 1),
        ("python main.py {args:hydra}", 1),
        ("python main.py +n={n}", 1),
        ("sh run.sh {n}", 1),
        ("python main.py {args:hydra} hydra.run.dir=outputs", 1),
        ("python main.py {args:hydra} hydra.run.dir={dir}/hydra", 0),
        ("sh own.sh {n}", 0),
        ("cd {dir} && train {args:hydra}", 0),
        ("train {args}", 0),
    ],
)
def test_check_warns_of_a_shared_folder(project, command, warnings):
    project.write("run.sh", "python main.py +n=$1")
    project.write("own.sh", "python main.py +n=$1 hydra.run.dir=$EXPGRID_DIR")
    stages = f"stages: {{train: {{command: '{command}'}}}}"
    project.grid(f"experiments: {{a: {{sweep: {{n: [1, 2]}}}}}}\n{stages}")
    assert project.expgrid("check").out.count(SHARED) == warnings


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("python main.py -m {args:hydra} hydra.run.dir={dir}", "hydra.sweep.dir"),
        ("train -m {args:hydra} hydra.run.dir={dir}", "hydra.sweep.dir"),
        ("python main.py {args:hydra} hydra.sweep.dir={dir}", "hydra.run.dir"),
        ("python main.py -m {args:hydra} hydra.sweep.dir={dir}", None),
        ("python main.py {args:hydra} hydra.run.dir={dir}; python -m plot", None),
        ("cp main.py {dir}; python main.py {args:hydra} hydra.run.dir={dir}", None),
        ("own=hydra.run.dir={dir}; python main.py {args:hydra} $own", None),
        ("python main.py {args:hydra} hydra.run.dir={dir}; python main.py", "hydra.run.dir"),
    ],
)
def test_check_asks_for_the_key_that_each_call_reads(project, command, key):
    stages = f"stages: {{train: {{command: '{command}'}}}}"
    project.grid(f"experiments: {{a: {{sweep: {{n: [1, 2]}}}}}}\n{stages}")
    said = [line for line in project.expgrid("check").out.splitlines() if SHARED in line]
    assert [key in line for line in said] == ([True] if key else [])


@pytest.mark.parametrize(
    "line",
    [
        "python main.py n=1 && python main.py n=2",
        "for n in 1 2; do python main.py n=$n; done",
        "seq 2 | while read n; do python main.py n=$n; done",
        "f() { python main.py n=$1; }; f 1; f 2",
    ],
)
def test_each_call_of_a_line_has_a_folder(project, imported, run_task, line):
    project.write("bin/python", '#!/bin/sh\necho "$2"').chmod(0o755)
    project.env |= {"PATH": f"{project.root}/bin:{project.env['PATH']}", "EXPGRID_DIR": "/own"}
    project.write("list.txt", line)
    grid = imported("list.txt")
    first, second = run_task(grid.tasks[0]).out.splitlines()
    assert first != second
    assert all(each.startswith("hydra.run.dir='/own/") for each in (first, second))
    assert grid.warnings == ""


@pytest.mark.parametrize(
    "line",
    [
        "bash go.sh n=9",
        "python main.py n=8 && bash go.sh n=9",
        "bash -c 'python main.py n=9'",
        "seq 2 | xargs -I@ python main.py n=@",
    ],
)
def test_a_call_that_cannot_be_given_a_folder_is_warned_of(project, imported, line):
    project.write("go.sh", 'python main.py "$@"')
    project.write("list.txt", f"{line}\nbash go.sh hydra.run.dir=$OUT\npython main.py n=1")
    grid = imported("list.txt")
    (warning,) = grid.warnings.splitlines()
    assert warning.startswith(f"warning: list.txt:1: {SHARED}")
    (warning,) = (line for line in project.expgrid("check").out.splitlines() if SHARED in line)
    assert f"in {grid.tasks[0]}, give" in warning
    project.write("a.sh", line)
    assert f"a.sh: {SHARED}" in imported("a.sh").warnings
