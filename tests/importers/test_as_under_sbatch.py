"""An imported script gets what sbatch would give it, or the import says what differs.

tests/clusters/slurm/test_imports.py compares the two on a real cluster.
"""

import shlex

import pytest

from expgrid.backends.registry import backend_named
from expgrid.control import preflight
from expgrid.control.agenda import Agenda
from expgrid.control.invocation import Invocation
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project

EXPLICIT = ("--gpus", "0", "--time", "1h", "--slices", "1")


def agenda_of(project, backend):
    loaded = Project(Source(project.root, project.root / "config/config.yaml"), Options())
    return Agenda(loaded, Invocation(backend=backend, is_dry_run=True))


def sbatch_lines(project):
    """Of each task, as the last value of each option."""
    agenda = agenda_of(project, "slurm")
    lines = (backend_named("slurm").preview(agenda.allocation(unit)) for unit in agenda.wanted)
    return [dict(word.partition("=")[::2] for word in shlex.split(line)) for line in lines]


def test_the_sbatch_line_has_the_scripts_options_after_the_sites(project, imported):
    project.site(per_gpu={"cpus": 6, "mem": "1000M"}, slurm={"account": "lab", "partition": "all"})
    project.write("todo/a.sh", "#SBATCH -G2 -p gpu -t 90 -J mine\ntrue")
    project.write("todo/b.sh", "#SBATCH --gres=gpu:0\ntrue")
    project.write("todo/c.sh", "#SBATCH --ntasks-per-node=4 --gres=gpu:4\ntrue")
    imported("todo")
    with_gpus, without, with_ranks = sbatch_lines(project)
    assert with_gpus.items() >= {
        *(("--job-name", "train:a.0"), ("--account", "lab"), ("--partition", "gpu")),
        *(("--gres", "gpu:2"), ("--cpus-per-task", "12"), ("--mem", "2000M"), ("--time", "90")),
    }
    assert not without.keys() & {"--gres", "--mem"}
    assert (with_ranks["--cpus-per-task"], with_ranks["--gres"]) == ("1", "gpu:4")
    assert not with_ranks.keys() & {"--nodes", "--ntasks"}


@pytest.mark.parametrize(
    ("options", "ours"),
    [
        ("--nice=5", {"--nodes", "--ntasks", "--gres"}),
        ("-n 4", {"--nodes", "--gres"}),
        ("--tasks-per-node 4", {"--nodes", "--gres"}),
        ("-N2", {"--gres"}),
        ("-n4 --use-min-nodes", {"--gres"}),
        ("-N 2 -G 4", set()),
    ],
)
def test_our_options_give_way_to_their_rivals(project, options, ours):
    stage = f"{{command: train, resources: {{gpus: 2, gpu_type: v100, sbatch: {options}}}}}"
    project.grid(f"experiments: {{a: {{}}}}\nstages: {{train: {stage}}}")
    (line,) = sbatch_lines(project)
    assert line.keys() & {"--nodes", "--ntasks", "--gres"} == ours
    assert (line.get("--gres") or line["--gpus"]) in ("gpu:v100:2", "v100:4")


@pytest.mark.parametrize(
    ("name", "lost"),
    [("slurm", []), ("local", ["--nodes=2"]), ("other", ["--nodes=2 --nice=5", "--ntasks=1"])],
)
def test_options_that_are_not_passed_on_are_warned_of(project, imported, name, lost):
    project.write("todo/a.sh", "#SBATCH -N2 --nice=5\ntrue")
    project.write("todo/b.sh", "#SBATCH -n1\ntrue")
    imported("todo")
    agenda = agenda_of(project, name)
    warnings = [w for w in preflight.validate(agenda, [*agenda.wanted]) if "run without" in w]
    assert [w.partition("run without ")[2].partition(";")[0] for w in warnings] == lost
    assert all(w.startswith("config/config.yaml:") for w in warnings)


@pytest.mark.parametrize("name", ["fit.slurm", "fit.SBATCH", "fit", "fit.txt", "fit.py", "fit.job"])
def test_a_script_is_one_job_whatever_its_name(project, imported, run_task, name):
    project.write(f"todo/{name}", "#!/bin/sh\n#SBATCH -c 3\nword=ran\necho $word\n")
    for stray in (f"{name}~", f"{name}.bak", "slurm-7.out"):
        project.write(f"todo/{stray}", "#!/bin/sh\n#SBATCH -c 2\necho stray\n")
    project.write("todo/helper.py", "#!/usr/bin/env python\n")
    (alone,), (task,) = imported(f"todo/{name}").tasks, imported("todo").tasks
    assert (task.name, task.resources().cpus, task.version) == ("fit.0", 3, alone.version)
    assert run_task(task).out == "ran\n"
    as_lines = imported(f"todo/{name}", "--format", "commands")
    assert "its #SBATCH lines are left out" in as_lines.warnings


def test_a_first_line_with_an_interpreter_makes_a_script_but_for_a_text_file(
    project, imported, run_task
):
    for name in ("run", "list.txt"):
        project.write(name, "#!/bin/sh\nword=ran\necho $word\n")
    assert [run_task(task).out for task in imported("run").tasks] == ["ran\n"]
    assert len(imported("list.txt").tasks) == 2


@pytest.mark.parametrize(
    ("options", "env", "expected"),
    [
        ("--export=ALL,A=large,B=x=y", {"A": "small"}, {"A": "large", "B": "x=y"}),
        ("--export=A=large,B=,ALL", {"A": "small"}, {"A": "small", "B": ""}),
        ("""--export="A,'B=1,2'" """, {"A": "small"}, {"A": "small", "B": "1,2"}),
        ("-G v100:2 -c3", {}, {"SLURM_GPUS": "v100:2", "SLURM_CPUS_PER_TASK": "3"}),
        ("--gpus-per-node=2", {"CUDA_VISIBLE_DEVICES": "3"}, {"SLURM_GPUS_PER_NODE": "1"}),
        ("-G2", {"CUDA_VISIBLE_DEVICES": ""}, {"SLURM_GPUS": None, "SLURM_PROCID": None}),
        ("-t5", {"SLURM_JOB_ID": "7"}, {"SLURM_PROCID": "0", "SLURM_LOCALID": "0"}),
    ],
)
def test_variables(project, imported, run_task, options, env, expected):
    project.write("a.sh", f"#SBATCH {options}\nenv -0")
    project.env |= env
    printed = run_task(imported("a.sh").tasks[0]).out
    seen = dict(item.partition("=")[::2] for item in printed.split("\0"))
    assert {name: seen.get(name) for name in expected} == expected


def test_an_array_has_one_number_and_its_step(project, imported, run_task):
    line = "echo $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_STEP"
    project.write("todo/a.sh", f"#SBATCH -a 0-2:2\n{line}")
    project.write("todo/b.sh", f"#SBATCH -a 3\n{line}")
    first, second, other = (run_task(task).out.split() for task in imported("todo").tasks)
    assert first == second
    assert (first[1], other[1]) == ("2", "1")
    assert int(first[0]) != int(other[0])


def test_each_assumption_is_said_once_and_only_where_it_was_made(project, imported):
    project.write("todo/cpu.sh", "#SBATCH -c 2\ntrue")
    project.write("todo/full.sh", "#SBATCH -G1 -c2 --mem=1G -t5\ntrue")
    project.write("todo/plain.sh", "true")
    said = imported("todo").warnings
    for text in (
        "warning: todo/cpu.sh: no #SBATCH line asks for a GPU",
        "warning: todo/cpu.sh, todo/plain.sh: no time limit, so 3h is assumed",
        "warning: todo/plain.sh: no #SBATCH lines, so 1 GPU is assumed",
        "warning: todo/plain.sh: the site's per_gpu, if it has one, sets cpus and mem",
        "starts again, 5 times in all",
    ):
        assert said.count(text) == 1
    assert "full.sh" not in said
    assert imported("todo", *EXPLICIT).warnings == ""


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("#SBATCH --export=NONE", ": despite --export"),
        ("#SBATCH -c2 --mem-per-cpu=1G", ": --mem-per-cpu becomes mem"),
        ("#SBATCH -d singleton", ":2: each job gets a name of its own"),
        ("#SBATCH -a 0-9%2", ":2: the array's % limit is left out"),
        ("set -x\n#SBATCH --gres=gpu:2", ":3: this #SBATCH line is left out"),
        ("  #SBATCH --gres=gpu:2", ":2: this #SBATCH line is left out"),
        ("mkdir -p runs/$SLURM_JOB_ID", ": off Slurm nothing sets $SLURM_JOB_ID, and"),
        (
            '#SBATCH -c2\ncd "${SLURM_TMPDIR}"; f $SLURM_CPUS_PER_TASK $((SLURM_GPUS_ON_NODE))',
            ": off Slurm nothing sets $SLURM_TMPDIR, $SLURM_GPUS_ON_NODE, and",
        ),
        ("#PBS -l ngpus=2", ":2: #PBS lines are not read"),
        ("a & wait\n# it's late\ntrain > log 2>&1 &\necho $!", ":4: counts as done without"),
        ("a \\\n  b\nCUDA_VISIBLE_DEVICES=0 train", ":4: sets CUDA_VISIBLE_DEVICES"),
        ('f() { echo "${1}"; }\ntrain --lr "$2"', ":3: reads $2, but is given no arguments"),
        ("train || sbatch $0", ":2: submits a job that expgrid will not follow"),
    ],
)
def test_what_differs_or_would_go_wrong_is_said(project, imported, text, warning):
    project.write("a.sh", f"#!/bin/bash\n{text}\ntrue\n")
    (line,) = imported("a.sh", *EXPLICIT).warnings.splitlines()
    assert line.startswith(f"warning: a.sh{warning}")


def test_what_only_looks_like_a_pitfall_is_not_warned_of(project, imported):
    project.write(
        "todo/a.sh",
        """\
        #!/bin/bash
        # usage: sbatch a.sh; CUDA_VISIBLE_DEVICES=0 is not $1 & so on
        function log { if true; then { echo "$1"; }; fi; echo $@; }
        train &
        wait
        echo "CUDA_VISIBLE_DEVICES=$CUDA_VISIBLE_DEVICES" $(( (6 | 1) & 3 )) | awk '{print $1}'
        cat <<'END' >&2
        it's R & D, for $1
        #SBATCH -t5
        END
        SLURM_MINE=1; echo $SLURM_MINE $SLURM_SUBMIT_DIR $SLURM_JOB_NAME # not $SLURM_JOB_ID
        set -- a b; echo $2
        """,
    )
    project.write("todo/b.sh", "#!/usr/bin/env python\nprint(6 & 3)")
    assert imported("todo", *EXPLICIT).warnings == ""
