"""Killed runners, torn records, and commands that end untidily."""

import json
import os
import signal
from pathlib import Path

from expgrid.store import processes
from expgrid.store.lease import Lease
from harness import wait_for

HOLDING = """
    experiments: {a: {}, b: {}, c: {}}
    stages:
      train:
        command: TRACE; hold
"""


def folder(project, name):
    return project.root / f"results/train/{name}.0"


def kill_runner(project, name):
    runner = Lease(str(folder(project, name))).holder().process
    os.kill(runner["pid"], signal.SIGKILL)
    wait_for(lambda: not processes.is_alive(runner))


def leader(project, name):
    return project.record(f"train/{name}.0")["history"][-1]["process"]


def test_a_command_that_outlives_its_runner_is_adopted_or_counted(project):
    project.grid(HOLDING)
    launch = project.start()
    project.wait_until_holding("a.0", "b.0", "c.0")
    launch.kill()
    for name in "abc":
        kill_runner(project, name)
    project.release("a.0")  # ends well, with nobody watching
    os.killpg(leader(project, "b")["pid"], signal.SIGKILL)  # as in a power cut
    wait_for(lambda: not any(processes.family(leader(project, name)) for name in "ab"))
    assert project.states()["train/c.0"] == "running"
    assert project.status()["train/b.0"]["reason"] == "lost"

    second = project.start()
    second.wait_for_text("1 adopted")
    project.wait_until_holding("b.0")
    kill_runner(project, "b")  # under a live controller
    project.release()
    second.finish()
    assert project.starts() == ["a.0", "b.0", "b.0", "c.0"]


def test_cancel_warns_a_command_whose_runner_is_dead(project):
    project.grid(HOLDING.replace("hold", "save_on_warning; hold"))
    launch = project.start("--config", "select=a.0")
    project.wait_until_holding("a.0")
    launch.kill()
    kill_runner(project, "a")
    project.expgrid("cancel")
    assert (folder(project, "a") / "out/saves").exists()
    assert project.status()["train/a.0"]["reason"] == "cancelled"


def test_a_command_that_is_signalled_before_its_leader_and_exits_0_is_not_done(project):
    """In Slurm's order: CONT to all, then TERM from the youngest process to the oldest."""
    project.grid(HOLDING.replace("hold", "save_on_warning; echo $$ > {dir}/pid; hold"))
    launch = project.start("--config", "select=a.0")
    project.wait_until_holding("a.0")
    runner, first = Lease(str(folder(project, "a"))).holder().process, leader(project, "a")
    os.kill(runner["pid"], signal.SIGCONT)
    os.kill(int((folder(project, "a") / "out/pid").read_text()), signal.SIGTERM)
    wait_for(lambda: not os.path.exists(f"/proc/{first['pid']}"))  # the runner has seen it end
    os.kill(runner["pid"], signal.SIGTERM)
    project.release()
    launch.finish()
    assert [a["outcome"] for a in project.record("train/a.0")["history"]] == ["preempted", "done"]


def test_an_input_that_is_edited_during_a_task_is_noted(project):
    project.write("data.txt", "first")
    project.grid(HOLDING + "        inputs: [data.txt]\n")
    launch = project.start("--config", "select=a.0")
    project.wait_until_holding("a.0")
    project.write("data.txt", "other")
    project.release()
    assert "data.txt changed during this launch, so the tables are outdated" in launch.finish()
    assert project.table("runs")[0]["note"] == "train: data.txt changed while it ran"


def test_a_task_on_a_silent_host_is_unknown_until_cancelled(project):
    project.grid(HOLDING)
    project.release("a.0")
    project.snakemake("--config", "select=a.0")
    record = project.record("train/a.0") | {"state": "running"}
    (folder(project, "a") / "record.json").write_text(json.dumps(record))
    (folder(project, "a") / "done").unlink()
    elsewhere = {"host": "login2", "kernel": "another", "pid": 1, "born": 1}
    (lease := folder(project, "a") / ".lease.9").write_text(
        json.dumps({"process": elsewhere, "job": None})
    )
    os.utime(lease, (1, 1))
    assert project.status()["train/a.0"]["detail"] == "no sign of life from login2"

    launch = project.start("--config", "select=a.0")
    launch.wait_for_text("No word from train/a.0")
    assert project.states()["train/a.0"] == "unknown"
    project.expgrid("cancel", "a.0")
    assert "train/a.0 failed (cancelled)" in launch.finish(code=1)
    assert project.starts() == ["a.0"]


def test_a_torn_record_is_not_done_and_a_newer_format_is_not_retrained(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: TRACE}
          eval: {command: TRACE_eval}
    """)
    project.site(file_delay="1s")
    project.snakemake()
    path, out = folder(project, "a") / "record.json", project.dir("train/a.0")
    path.write_text(path.read_text()[:-20])
    assert project.states() == {"train/a.0": "failed", "eval/a.0": "blocked"}
    project.snakemake()
    assert project.starts() == ["a.0", "a.0", "eval:a.0", "eval:a.0"]
    assert project.dir("train/a.0") == out

    # A careless merge brings back an older record, beside the stamp of the newer one.
    path.write_text(json.dumps(project.record("train/a.0") | {"state": "failed", "reason": "exit"}))
    project.snakemake()
    assert project.starts().count("a.0") == 3

    path.write_text(json.dumps(project.record("train/a.0") | {"format": 2}))
    assert "upgrade expgrid to open it" in project.expgrid("status", code=1).err


SLOW_SAVER = """
    import pathlib, signal, sys, time

    def save(*_):
        time.sleep(0.3)
        print("saving")
        pathlib.Path(sys.argv[1], "checkpoint").touch()
        sys.exit(0)

    signal.signal(signal.SIGTERM, save)
    time.sleep(600)
"""


def test_the_warning_reaches_nested_commands_and_nothing_outlives_an_attempt(project):
    project.write("saver.py", SLOW_SAVER)
    project.write("train.sh", '"$1" saver.py "$2" | tee "$2/log"\necho never\n')
    project.site(wrapper="env WRAPPED=yes", setup="export SET_UP=yes", env={"FROM_SITE": "a b"})
    project.grid("""
        experiments: {a: {}}
        stages:
          nested:
            command: |
              bash train.sh {python} {dir}
              touch {dir}/next-line
            resources: {time: 6s}
            grace: 3s
          deaf:
            command: trap '' TERM; setsid sleep 600 & echo $! > {dir}/pid; wait
            resources: {time: 2s}
          untidy:
            command: |
              setsid sleep 600 & echo $! > {dir}/pid
              echo "$WRAPPED $SET_UP $FROM_SITE {host}"
    """)
    project.snakemake(code=1)
    assert [row["reason"] for row in project.status().values()] == ["timeout", "timeout", None]
    assert {path.name for path in project.dir("nested/a.0").iterdir()} == {"checkpoint", "log"}
    assert (project.dir("nested/a.0") / "log").read_text() == "saving\n"
    for stage in ("deaf", "untidy"):
        assert processes.status(int(Path(project.dir(f"{stage}/a.0"), "pid").read_text())) is None
    assert f"yes yes a b {os.uname().nodename}\n" in project.expgrid("logs", "untidy").out


def test_a_sites_max_jobs_holds(project):
    project.site(max_jobs=1)
    project.grid(HOLDING.replace("hold", "mkdir trace/only-one; sleep 0.2; rmdir trace/only-one"))
    project.snakemake()
    assert project.starts() == ["a.0", "b.0", "c.0"]
