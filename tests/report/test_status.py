"""expgrid status, and --watch"""

import io
import re
import subprocess
import sys
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from rich.console import Console

from expgrid.backends.answers import JobStatus
from expgrid.plan import inventory
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.report.overview import watch
from expgrid.report.overview.screen import ROOMS, Screen
from expgrid.store.verdict import failure_line
from report.staging import HOSTILE, HOUR, TAGGERS


def rows(text):
    return [line.split() for line in text.splitlines()]


@pytest.fixture
def scheduler(monkeypatch):
    """Answers that every job waits. Its clock moves only while --watch sleeps, for a minute."""
    state = SimpleNamespace(now=0, queries=[], on_sleep=lambda: None)

    def query_all(submitted):
        state.queries += [state.now] * bool(submitted)
        return {e.key: JobStatus("queued", "77", detail="Priority") for e, _ in submitted}

    def sleep(seconds):
        state.now += seconds
        state.on_sleep()
        if state.now > 60:
            raise KeyboardInterrupt

    clock = SimpleNamespace(sleep=sleep, monotonic=lambda: state.now, strftime=time.strftime)
    monkeypatch.setattr(inventory, "query_all", query_all)
    monkeypatch.setattr(watch, "time", clock)
    return state


def test_the_matrix_shows_progress_and_the_worst_state(stage):
    staged = stage(f"{TAGGERS}    exclude: [{{experiment: base, lang: eu}}]")
    staged.fail("train/net.de.0")
    staged.keep_running("train/net.es.0")
    staged.finish("train/*.[de][es].*")
    staged.finish("eval/*.de.*")
    text = staged.expgrid("status").out
    assert "Runs done  > running  ! failed" in text
    for row in (["de", "es", "eu"], ["base", "3/3", "0/3"], ["net", "2/3!", "0/3>", "0/3"]):
        assert row in rows(text)
    assert re.search(r"\ntrain .* 10 done, 1 running, 1 failed, 3 waiting\n", text)

    part = staged.expgrid("status", "train/base*").out
    assert ["base", "3/3", "3/3"] in rows(part)
    assert "failed" not in part


def test_live_tasks_say_where_they_are_or_why_they_wait(stage, scheduler):
    staged = stage()
    staged.keep_running("train/net.de.0", job_id="41", host="gpu7", gpus=["2", "3"], seconds=600)
    staged.submit("train/net.es.0")
    staged.keep_running("train/base.de.0", job_id="42")
    staged.edit("model: base", "model: other")
    text = staged.expgrid("status").out
    assert "train/net.de.0: running, job 41, on gpu7, GPU 2,3, for 10m\n" in text
    assert "train/net.es.0: queued, job 77, Priority\n" in text
    assert "train/base.de.0: running, but no longer in the grid (expgrid cancel --stray)" in text
    assert len(scheduler.queries) == 1
    row = staged.status()["train/net.de.0"]
    assert row.keys() >= {"task", "stage", "name", "state", "reason", "dir", "attempts", "version"}
    assert (row["job_id"], row["host"], row["gpus"], row["detail"]) == (
        "41",
        "gpu7",
        ["2", "3"],
        "",
    )


def test_failures_are_grouped_by_cause_with_the_end_of_a_log(stage):
    staged = stage()

    def no_file(run):
        error = f"FileNotFoundError: data/{run.axes['lang']}/{run.replica}.txt"
        return f"epoch 1\n{error}\nwandb: bye\n[expgrid] exit status 1\n"

    staged.fail("train/base.*", stderr=no_file, host="bad3")
    staged.fail("train/net.de.0", stderr="KeyError: 'x'\nwandb: bye\n")
    staged.fail("train/net.es.*", lambda run: "x" * run.replica, "gpu-oom", "out of GPU memory")
    staged.fail("train/net.eu.0", stdout="only on standard output\n")
    text = staged.expgrid("status").out
    assert [line for line in text.splitlines() if " failed (" in line] == [
        "9 tasks failed (exit): exit status 1",
        "3 tasks failed (gpu-oom): out of GPU memory",
        "train/net.de.0 failed (exit): exit status 1",
        "train/net.eu.0 failed (exit): exit status 1",
    ]
    assert "train/base.eu.2; all on bad3" in text
    assert (
        "    | epoch 1\n    | FileNotFoundError: data/de/0.txt\n    | wandb: bye\n3 tasks" in text
    )
    assert "    | only on standard output" in text
    # The first task of the second group wrote nothing.
    assert re.search(r"net\.es\.2; all on node1\n    no log \(on node1, GPU 0\)\n", text)
    logs = [staged.root / log for log in re.findall(r"log: (\S+)", text)]
    assert [(log.name, log.exists()) for log in logs] == [
        ("stderr.log", True),
        ("stderr.log", True),
        ("stdout.log", True),
    ]


@pytest.mark.parametrize("name", ["stderr.log", "stdout.log", "runner.log", None])
def test_the_screen_the_page_and_a_launch_name_only_a_log_that_exists(stage, name):
    staged = stage("{experiments: {a: {}}, stages: {train: {command: train}}}")
    staged.fail("train/a.0")
    project = staged.open()
    execution = project.plan().units[0].execution
    if name:
        Path(execution.file(name)).write_text("last words\n")
    refresh_links_and_tables(project)
    for text in (
        staged.expgrid("status").out,
        (staged.root / "results/tables/report.html").read_text(),
        failure_line(execution, "train/a.0", "exit", "exit status 1"),
    ):
        assert "failed (exit): exit status 1" in text
        assert re.findall(r"/(\w+\.log)\b", text) == ([name] if name else [])


def test_gpu_hours_count_failed_attempts_and_old_results(stage):
    staged = stage()
    staged.finish("train/base.de.*", seconds=2 * HOUR)
    staged.edit("model: base", "model: other")
    staged.finish("train/net.de.*", gpus=["0", "1"])
    staged.finish("eval/net.de.*")
    staged.fail("train/net.es.0", seconds=HOUR / 2)
    staged.keep_running("train/net.es.1", seconds=3 * HOUR)
    asides = "0.5 in attempts that failed, 6 on results that this grid does not use"
    assert f"GPU-hours used: 15.5 ({asides})" in staged.expgrid("status").out


def test_the_time_left_comes_from_finished_tasks_of_the_same_kind(stage):
    def time_left():
        return re.findall(r"Time left: (.*)", staged.expgrid("status").out)

    staged = stage()
    assert time_left() == ["no finished task to estimate it from"]
    staged.finish("train/base.*", seconds=60)
    staged.finish("train/net.de.*", seconds=2 * HOUR)
    staged.keep_running("train/net.es.[01]", seconds=HOUR)
    # Two nets have an hour to go, and four have two.
    assert time_left() == [
        "at least 5h with 2 tasks at a time, 10 GPU-hours; no eval has finished yet"
    ]
    staged.finish("eval/base.*", seconds=HOUR)
    staged.finish("eval/net.de.*", seconds=HOUR)
    assert time_left() == ["about 8h with 2 tasks at a time, 10 GPU-hours"]


def test_a_finished_grid_has_no_time_left(stage):
    staged = stage("{experiments: {a: {}}, stages: {train: {command: train}}}")
    staged.finish()
    text = staged.expgrid("status").out
    assert "1 run, 1 task; all done" in text
    assert "Time left" not in text


@pytest.mark.parametrize(("width", "height"), [(80, 24), (120, 40), (50, 60)])
def test_600_runs_fit_a_terminal(large, width, height):
    project = large.open()
    console = Console(file=io.StringIO(), width=width, height=height)
    console.print(watch.Frame(Screen(project.plan(), project.grid.tasks)))
    lines = console.file.getvalue().splitlines()
    assert len(lines) <= height
    assert max(map(len, lines)) <= width
    for expected in ("dz", "model_size-6", "cv.0: running", "5 tasks failed"):
        assert any(expected in line for line in lines)


def test_a_terminal_shortens_long_lists_and_a_pipe_does_not(stage, scheduler):
    staged = stage(TAGGERS.replace("replicas: 3", "replicas: 5"))
    staged.submit("train/*")
    project = staged.open()
    lines = Screen(project.plan(), project.grid.tasks).lines(80, ROOMS[0])
    assert lines[-1].plain == "Also 10 queued (Priority); --all lists them"
    assert staged.expgrid("status").out.count("queued, job 77") == 30


def test_text_cannot_steer_the_terminal(hostile, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    text = re.sub(r"\x1b\[[\d;]+m", "", hostile.expgrid("status").out)
    assert all(line.isprintable() for line in text.split("\n"))
    assert all(value in text for value in HOSTILE if value.isprintable())


def test_watch_asks_a_scheduler_at_most_every_ten_seconds(stage, scheduler):
    staged = stage()
    staged.submit("train/net.es.0")
    text = staged.expgrid("status", "--watch").out
    assert len(scheduler.queries) > 3
    assert min(later - earlier for earlier, later in pairwise(scheduler.queries)) >= 10
    assert text.count("queued, job 77, Priority") == 1  # a pipe gets a screen per change


def test_watch_follows_changes_and_outlives_a_broken_grid_file(stage, scheduler):
    staged = stage()
    steps = [
        lambda: staged.edit("replicas", "replicsa"),
        lambda: staged.edit("replicsa", "replicas"),
        lambda: staged.finish("train/*"),
    ]
    scheduler.on_sleep = lambda: steps and steps.pop(0)()
    text = staged.expgrid("status", "--watch").out
    assert re.search(r'18 waiting.*did you mean "replicas".*18 done', text, re.DOTALL)


def test_status_does_without_slow_imports(stage):
    imports_any = "any(name in sys.modules for name in ('pandas', 'snakemake', 'jinja2'))"
    code = f"import sys, expgrid.cli as c; c.main(['status']); sys.exit({imports_any})"
    done = subprocess.run([sys.executable, "-c", code], cwd=stage().root, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_group_of_failures_has_one_exit_code_however_it_is_worded(stage):
    staged = stage()
    staged.fail("train/net.de.*", detail="ended with 1")
    staged.fail("train/net.es.[01]", detail="ended with 127", exit_code=127)
    text = staged.expgrid("status").out
    assert "3 tasks failed (exit): ended with 1\n" in text
    assert "2 tasks failed (exit): ended with 127\n" in text


def test_exit_codes_that_no_runner_has_recorded_also_tell_groups_apart(stage):
    staged = stage()
    staged.keep_running("train/net.de.*")
    for replica, code in enumerate("355"):
        folder = staged.root / f"results/train/net.de.{replica}"
        (folder / "exit").write_text(code)
        (lease,) = folder.glob(".lease.*")
        lease.unlink()
    text = staged.expgrid("status").out
    assert "2 tasks failed (exit): exit status 5\n" in text
    assert "train/net.de.0 failed (exit): exit status 3\n" in text


def test_an_overdue_task_has_no_time_left_and_no_task_is_not_all_done(stage):
    staged = stage("{replicas: 2, experiments: {a: {}}, stages: {train: {command: train}}}")
    staged.finish("train/a.0")
    staged.keep_running("train/a.1", seconds=2 * HOUR)
    assert "Time left: unknown; the last tasks have taken longer" in staged.expgrid("status").out
    assert "all done" not in staged.expgrid("status", "a.0", "--config", "select=a.1").out
