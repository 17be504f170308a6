import codecs

import pytest

from expgrid.grid.model import Resources

PER_CPU = "--mem-per-cpu=1G"


def resources(project, imported, header, *options):
    project.write("todo/a.sh", f"#!/bin/bash\n{header}\ntrue\n")
    project.write("todo/plain.sh", "true\n")
    tasks = imported("todo", *options).tasks
    if not options:
        assert tasks[-1].resources() == Resources(gpus=1, time="0-03:00")
    return tasks[0].resources()


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("#SBATCH --time=30", {"time": "30m"}),
        ("#SBATCH -t 1:30 # not hours", {"time": "90s"}),
        ("#SBATCH -t1-12\n\n# why\n#SBATCH --time 2:00:00", {"time": "2h"}),
        ("#SBATCH -c4 --mem=100", {"cpus": 4, "mem": "100M"}),
        ("#SBATCH --mem-per-cpu=2G -c 3", {"cpus": 3, "mem": "6G"}),
        ("#SBATCH --mem-per-cpu=2G", {"sbatch": "--mem-per-cpu=2G"}),
        ("#SBATCH --mem=0", {"sbatch": "--mem=0"}),
        ("#SBATCH --gres=gpu:v100l:2", {"gpus": 2, "gpu_type": "v100l"}),
        ("#SBATCH --gres gpu:2080ti", {"gpus": 1, "gpu_type": "2080ti"}),
        ("#SBATCH -G 2 --mem-per-gpu=8G", {"gpus": 2, "mem": "16G"}),
        ("#SBATCH --gres=tmp:4,gpu:2", {"gpus": 2, "sbatch": "--gres=gpu:2,tmp:4"}),
        (
            '#SBATCH -p gpu --exclusive -C "a|b" --comment="x #1"',
            {"sbatch": "--partition=gpu --exclusive '--constraint=a|b' '--comment=x #1'"},
        ),
        ("#SBATCH -J mine -o %x.out --export=NONE", {}),
        ("##SBATCH -t 1\n #SBATCH -t 2\nmodule load x\n#SBATCH -t 3", {"gpus": 1}),
        ("#SBATCH--cpus-per-t=2 --out x", {"cpus": 2}),
        ("#SBATCH -c2 --mem-per-cpu=1G\necho $SLURM_MEM_PER_CPU", {"cpus": 2, "sbatch": PER_CPU}),
        ("#SBATCH -n1 --gpus-per-task=2", {"gpus": 2, "sbatch": "--ntasks=1"}),
        ("#SBATCH --gres=shard:2", {"gpus": 1, "sbatch": "--gres=shard:2"}),
        (
            "#SBATCH --tasks-per-node 4 -c2 --mem-per-cpu=1G",
            {"cpus": 2, "sbatch": f"--ntasks-per-node=4 {PER_CPU} --use-min-nodes"},
        ),
        ("#SBATCH -N2 --gres=gpu:4 --mem=8G", {"gpus": 4, "mem": "8G", "sbatch": "--nodes=2"}),
        ("#SBATCH -N2 --gpus=8", {"gpus": 4, "sbatch": "--nodes=2 --gpus=8"}),
        ("#SBATCH -G8\nsrun train", {"gpus": 8, "sbatch": "--gpus=8 --use-min-nodes"}),
        (
            "#SBATCH -N2 -n4 --gpus-per-task=1",
            {"gpus": 2, "cpus": 1, "sbatch": "--nodes=2 --ntasks=4 --gpus-per-task=1"},
        ),
    ],
)
def test_sbatch_lines_become_that_scripts_resources(project, imported, header, expected):
    usual = {"gpus": 0, "time": "3h"}
    assert resources(project, imported, header) == Resources(**usual | expected)


def test_options_win_over_sbatch_lines_and_no_gpu_asks_for_no_memory(project, imported):
    header = "#SBATCH -t 10 --gres=gpu:p100:2 --mem-per-cpu=1G -q long"
    found = resources(project, imported, header, "--time", "1h", "--gpus", "0", "--mem", "2G")
    assert found == Resources(gpus=0, time="1h", mem="2G", sbatch="--qos=long")
    assert resources(project, imported, "", "--gpus", "0") == Resources(gpus=0, time="3h")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--time=soon", '--time cannot be "soon"; write it like 3:00:00'),
        ("--mem=1.5G", '--mem cannot be "1.5G"'),
        ("-c", '--cpus-per-task cannot be ""'),
        ("--array=5-1", '--array cannot be "5-1"'),
        ("--time=1 three hours", '"three" is not an sbatch option'),
        ("--comment='x", "has an unclosed quote"),
        ("-N two --gpus=8", '--nodes cannot be "two"'),
        ("--gpus-per-node=v100:x", '--gpus-per-node cannot be "v100:x"'),
        ("--ntasks=$N", '--ntasks cannot be "$N"'),
        ("hetjob", "a heterogeneous job cannot be imported"),
    ],
)
def test_a_bad_sbatch_line_is_named(project, refused, line, message):
    project.write("todo/a b.sh", f"#!/bin/sh\n#SBATCH {line}\ntrue\n")
    assert refused("todo").startswith(f"todo/a b.sh:2: {message}")


def test_first_slices_and_a_signal_that_all_scripts_agree_on(project, imported):
    for name, signal in (("10", "USR1@90"), ("9 [x]", "B:SIGUSR1@90"), ("a", "INT")):
        project.write(f"todo/{name}.sh", f"#SBATCH --signal={signal} -c {len(name)}\necho {name}")
    grid = imported("todo", "--first", "2", "--slices", "3")
    assert {t.name: t.resources().cpus for t in grid.tasks} == {"10.0": 2, "9__x_.0": 5}
    stage = grid.file.stages["train"]
    assert (stage.slices, stage.signal, stage.grace) == (3, "USR1", 90)

    grid = imported("todo")
    assert (grid.file.stages["train"].slices, grid.file.stages["train"].signal) == (5, "TERM")
    assert "the scripts differ in #SBATCH --signal" in grid.warnings
    assert "exit 0 counts as finished" in grid.warnings


def test_a_script_is_known_by_its_content(project, imported):
    project.write("todo/1.sh", "echo a\n")
    project.write("todo/2.sh", "echo b\n")
    before = imported("todo").versions
    (project.root / "todo/1.sh").unlink()
    (project.root / "todo/3.sh").write_bytes(codecs.BOM_UTF8 + b"echo a\r\n")
    project.write("todo/2.sh", "echo edited\n")
    project.write("todo/empty.sh", "\n")
    after = imported(f"{project.root}/todo/", "--slices", "2", "--time", "1h").versions
    assert after.keys() == {"train/2.0", "train/3.0"}
    assert after["train/3.0"] == before["train/1.0"]
    assert after["train/2.0"] != before["train/2.0"]


def test_equal_scripts_that_read_their_own_name_are_different_jobs(project, imported, run_task):
    for name in "ab":
        project.write(f"todo/{name}.sh", 'echo "$SLURM_JOB_NAME" "${0##*/}"')
    assert [run_task(task).out for task in imported("todo").tasks] == ["a.sh a.sh\n", "b.sh b.sh\n"]


def test_a_script_runs_as_under_sbatch(project, imported, run_task):
    text = (
        "#!/bin/sh -e\n#SBATCH --array=1-5:4 -D trace\n# caf\xe9\n"
        'echo "$SLURM_ARRAY_TASK_ID/$SLURM_ARRAY_TASK_COUNT ${PWD##*/}"\nfalse\necho on\n'
    )
    (project.root / "it's todo").mkdir()
    (project.root / "it's todo/a b.sh").write_bytes(text.replace("\n", "\r\n").encode("latin-1"))
    printed = {task.name: run_task(task, code=1).out for task in imported("it's todo").tasks}
    assert printed == {"a_b_1.0": "1/2 trace\n", "a_b_5.0": "5/2 trace\n"}


def test_an_edit_stops_a_script_from_starting_and_never_reaches_a_started_one(
    project, imported, run_task
):
    for name in "ab":
        project.write(f"todo/{name}.sh", f"echo {name}")
    started, queued = imported("todo").tasks
    run_task(started)
    for name in "ab":
        project.write(f"todo/{name}.sh", "echo edited")
    assert run_task(started).out == "a\n"
    assert "edited or removed since it was imported" in run_task(queued, code=1).err


def test_slices_go_on_until_a_script_has_finished_and_no_further(project, imported):
    steps = {
        "quick": "touch quick.pt; echo 'All {done}' >&2",
        "early": "mkdir checkpoint && exit 0; touch early.pt; echo All {done}",
        "no file": "echo All {done}",
        "no text": "touch 'no text.pt'",
        "crash": "exit 1",
    }
    for name, step in steps.items():
        project.write(f"todo/{name}.sh", step)
    finished = ("--finished-file", "{experiment}.pt", "--finished-text", "All {done}")
    options = ("--gpus", "0", "--time", "3h", "--slices", "3")
    assert imported("todo", *options, *finished).warnings == ""
    assert "in slice 3 of 3; no slices are left" in project.snakemake(code=1).err

    assert {row["name"]: (row["reason"], row["attempts"]) for row in project.status().values()} == {
        "quick.0": (None, 1),
        "early.0": (None, 2),
        "no_file.0": ("missing-output", 3),
        "no_text.0": ("missing-output", 3),
        "crash.0": ("exit", 1),
    }
    assert sorted(path.stem for path in (project.root / "todo").iterdir()) == sorted(steps)


def test_options_also_win_over_amounts_per_gpu(project, imported):
    header = "#SBATCH -G1 --cpus-per-gpu=3 --mem-per-gpu=2G"
    assert resources(project, imported, header, "--gpus", "0") == Resources(gpus=0, time="3h")
    found = resources(project, imported, header, "--cpus", "8")
    assert found == Resources(gpus=1, time="3h", cpus=8, mem="2G")


@pytest.mark.parametrize("start", ["~", "$HOME", "${HOME}"])
def test_the_final_file_may_be_under_a_variable(project, imported, run_task, start):
    project.write("todo/a b.sh", "true")
    project.write("my home/a b.pt", "")
    (task,) = imported("todo", "--finished-file", f"{start}/{{experiment}}.pt").tasks
    project.env["HOME"] = str(project.root / "my home")
    run_task(task)
    assert (project.root / "out" / task.version / "finished").exists()


def test_one_final_file_for_several_scripts_is_warned_of(project, imported):
    for name in "ab":
        project.write(f"todo/{name}.sh", f"echo {name}")
    assert "all count as finished" in imported("todo", "--finished-file", "final.pt").warnings
