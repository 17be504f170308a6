"""Snakemake's cluster-generic executor, with a few lines of shell for a scheduler."""

import json

import pytest

from harness import wait_for

GRID = """
    experiments: {a: {}}
    stages:
      prepare: {command: "TRACE_prepare; echo ${IN_JOB-no} > {dir}/in_job", local: true}
      train:
        command: |
          TRACE
          echo $IN_JOB $EXPGRID_MEM_MB >> {dir}/seen
          [ $attempt != 1 ] || { echo MemoryError >&2; exit 1; }
          [ $attempt = 2 ] || touch {dir}/model
        outputs: [model]
        resources: {mem: 300M}
        slices: 2
        retries: 1
      eval: {command: "TRACE_eval; exit 3"}
"""
START = 'IN_JOB=yes setsid "$1" >/dev/null 2>&1 & echo $! running ${2-} >> jobs; echo $!'
CUSTOM = {
    "submit": "sh start.sh {script} {name}",
    "status": 'touch jobs; while read id rest; do grep -qs "^State:.[RSD]" /proc/$id/status || '
    'continue; echo "$id $rest"; done < jobs',
    "cancel": "kill {ids}",
}
OWN_COMMAND = [
    *("--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh start.sh"),
    *("--jobs", "2", "--seconds-between-status-checks", "1"),
]


@pytest.mark.parametrize("flags", [["--profile", "custom"], OWN_COMMAND], ids=["ours", "foreign"])
def test_slices_retries_local_stages_and_a_failure(project, flags):
    project.write("start.sh", START)
    project.site(poll="1s", file_delay="1s", custom=CUSTOM)
    project.grid(GRID)
    assert "eval/a.0 failed (exit): exit status 3" in project.snakemake(*flags, code=1).err
    assert project.starts() == ["a.0", "a.0", "a.0", "eval:a.0", "prepare:a.0"]
    assert (project.dir("prepare/a.0") / "in_job").read_text() == "no\n"
    assert (project.dir("train/a.0") / "seen").read_text() == "yes 300\nyes 600\nyes 600\n"
    assert len((project.root / "jobs").read_text().splitlines()) == 4


def test_a_foreign_executor_asks_for_the_doubled_memory_and_its_refusal_is_shown(project):
    project.write(
        "start.sh", f"echo $1 >> asked; [ $1 = 300 ] || {{ echo No room; exit 1; }}; shift; {START}"
    )
    project.grid(GRID)
    flags = [word.replace("start.sh", "start.sh {resources.mem_mb}") for word in OWN_COMMAND]
    assert "No room" in project.snakemake(*flags, code=1).err
    assert (project.root / "asked").read_text().split() == ["300", "600"]
    assert "No room" in project.status()["train/a.0"]["detail"]


def test_a_launch_goes_on_when_dot_snakemake_is_deleted_before_its_first_job(project):
    project.write("start.sh", START)
    project.site(poll="1s", custom=CUSTOM)
    project.grid("""
        experiments: {a: {}}
        stages:
          prepare: {command: rm -r .snakemake, local: true}
          train: {command: TRACE}
    """)
    project.snakemake("--profile", "custom")
    assert project.starts() == ["a.0"]


def test_a_status_command_that_cannot_run_is_refused_before_any_job_keeps_it(project):
    project.site(custom=CUSTOM | {"status": "./nope.sh"})
    project.grid(GRID)
    refusal = project.snakemake("--profile", "custom", code=1).err
    assert "default.custom.status: status failed: " in refusal
    assert project.starts() == []


def test_cancel_during_a_rule_of_the_users_own_ends_the_launch_cleanly_after_it(project):
    project.site(custom=CUSTOM)
    project.grid(GRID)
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write('\nrule mine:\n    shell: "set -- mine trace; . ./tools.sh; hold"\n')
    launch = project.start("--profile", "custom", "--", "mine")
    project.wait_until_holding("mine")
    assert "Told the launch to stop" in project.expgrid("cancel", "--now").out
    launch.wait_for_text("Tasks: ")
    project.release()
    launch.finish(code=130)


def test_a_new_job_that_died_before_the_launch_is_run_again_by_it(project):
    """It seems live at first, since a scheduler may take a while to list a job."""
    project.write("start.sh", "echo 999999999")
    project.site(poll="1s", file_delay="1s", custom=CUSTOM)
    project.grid("{experiments: {a: {}}, stages: {train: {command: TRACE}}}")
    first = project.start("--profile", "custom")
    first.wait_for_text("submitted as job")
    first.kill()

    project.write("start.sh", START)
    second = project.start("--profile", "custom")
    second.wait_for_text("1 adopted")
    path = project.root / "results/train/a.0/submission.json"
    project.write("aged", json.dumps(json.loads(path.read_text()) | {"time": 0})).replace(path)
    wait_for(project.starts)
    second.finish()
    assert project.starts() == ["a.0"]
