"""What `expgrid reload` does beyond tests/promises. The scheduler here is a stand-in."""

import json
import signal
import threading

import pytest

from expgrid.store import processes
from expgrid.store.folder import Store
from expgrid.store.launch_lock import launch_lock
from expgrid.store.reload_requests import Answer, Mailbox
from harness import wait_for

GRID = """
    experiments: {a: {}, b: {}}
    stages:
      train: {command: "TRACE; hold"}
"""
QUEUE = {
    "enqueue": 'echo "$$ queued $1" >> ../queue; echo $$',
    "show": "cat ../queue",
    "dequeue": 'for id; do sed -i "/^$id /d" ../queue; done',
}


def refusal(project, old, new, *words):
    project.edit(old, new)
    text = project.expgrid("reload", *words, code=1).err
    project.edit(new, old)
    return text


def test_the_command_line_holds_limits_change_and_the_end_tells_of_a_later_edit(project):
    project.grid(GRID.replace("b: {}", "b: {}, c: {}, d: {}"))
    project.site(max_jobs=1)
    launch = project.start("--config", "select=a.*,b.*,c.*,d.*")
    project.wait_until_holding("a.0")
    assert "`expgrid reload`" in project.expgrid("reset", "train", code=1).err
    assert "nothing has changed" in project.expgrid("reload").out

    text = refusal(project, "stages:", "stages:\n  first: {command: 'true'}")
    assert f"the new stage first. For that, end it with `kill {launch.process.pid}`" in text
    assert "a change to local" in refusal(project, "train: {", "train: {local: true, ")
    assert "several nodes" in refusal(project, "train: {", "train: {resources: {nodes: 2}, ")
    assert "not valid YAML" in refusal(project, "d: {}}", "d: {}, ]")
    assert "d.*" in refusal(project, "d: {}", "e: {}")
    assert "keeps the folder" in refusal(project, "stages:", "results: other\nstages:")
    assert "leave it out" in project.expgrid("reload", "--config", "cpu=true", code=1).err
    project.write("other.yaml", (project.root / "config/config.yaml").read_text())
    assert "cannot switch" in project.expgrid("reload", "--configfile", "other.yaml", code=1).err

    project.edit("d: {}", "d: {}, e: {}")
    project.site(max_jobs=2)
    answer = project.expgrid("reload").out
    assert "config/config.yaml: experiments.e (added)" in answer
    assert "sites.yaml: default.max_jobs" in answer
    assert "not asked for by this launch: 1 task (train/e.0)" in answer
    project.wait_until_holding("a.0", "b.0")

    project.site(stages={"train": {"max_jobs": 1}})
    project.expgrid("reload")
    project.release("a.0")
    launch.wait_for_text("train/a.0 done")
    project.expgrid("reload")  # answered in a later turn than a's end
    assert project.states()["train/c.0"] == "waiting"
    project.site()
    project.expgrid("reload")
    project.wait_until_holding("b.0", "c.0", "d.0")

    project.edit("stages:", "replicas: 2\nstages:")
    project.release()
    assert "edited during this launch, so work is left (4 tasks)" in launch.finish()
    assert project.starts() == ["a.0", "b.0", "c.0", "d.0"]


def test_failures_that_an_edit_has_mended_do_not_fail_the_launch(project):
    project.grid("""
        experiments:
          holds: {params: {do: hold}}
          typo: {params: {do: ture}}
          unset: {params: {do: check}}
        stages:
          train: {command: "TRACE; check() { printenv WORD; }; {do}"}
          eval: {command: TRACE_eval}
    """)
    launch = project.start()
    for name in ("typo", "unset"):
        launch.wait_for_text(f"train/{name}.0 failed")
    assert "left for the next launch: 2 tasks" in project.expgrid("reload").out

    project.edit("ture", "'true'")
    project.site(env={"WORD": "set"})
    answer = project.expgrid("reload").out
    assert "To run: 2 tasks (train/typo.0, eval/typo.0)" in answer
    assert "To run again, with other settings: 1 task (train/unset.0)" in answer
    project.release()
    assert "Tasks: 6 done." in launch.finish()
    trained = [name for name in project.starts() if "eval" not in name]
    assert trained == ["holds.0", "typo.0", "typo.0", "unset.0", "unset.0"]
    assert [row["state"] for row in project.table("runs")] == ["done"] * 3


def test_dropped_jobs_leave_the_queue_and_may_come_back(project):
    for name, script in QUEUE.items():
        project.write(f"../bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    project.env["PATH"] = f"{project.root.parent}/bin:{project.env['PATH']}"
    queue = project.write("../queue", "")
    commands = {"submit": "enqueue {name} {script}", "status": "show", "cancel": "dequeue {ids}"}
    project.site(poll="1s", custom=commands)
    project.grid(GRID)
    launch = project.start("--profile", "custom")

    def wait_for_jobs(number):
        wait_for(lambda: queue.read_text().count("\n") == number, f"{number} jobs")

    wait_for_jobs(2)
    project.edit(", b: {}", "")
    assert "out of the queue: 1 task (train/b.0)" in project.expgrid("reload").out
    assert queue.read_text().count("\n") == 1
    project.edit("a: {}", "a: {}, b: {}")
    assert "To run: 1 task (train/b.0)" in project.expgrid("reload").out
    wait_for_jobs(2)
    launch.kill()
    project.run("expgrid", "cancel")


def test_a_rule_of_the_users_keeps_the_tasks_that_it_began_with(project):
    project.grid(GRID)
    rule = """
rule listing:
    input: grid.stamps("train")
    output: "listing.txt"
    params: dirs=grid.dirs("train")
    shell: "ls -d {params.dirs:q} > {output}"
"""
    project.edit(
        "        report_tables,\n", f'        "listing.txt",\n{rule}', "workflow/Snakefile"
    )
    project.site(max_jobs=1)
    launch = project.start()
    project.wait_until_holding("a.0")
    assert "of yours waits for, 1 task (train/b.0)" in refusal(project, "b: {}", "z: {}")
    project.edit("b: {}", "b: {}, c: {}")
    assert "Rules of your own keep" in project.expgrid("reload").out
    project.release()
    launch.finish()
    assert project.starts() == ["a.0", "b.0", "c.0"]
    assert (project.root / "listing.txt").read_text().count("\n") == 2
    project.snakemake()
    assert (project.root / "listing.txt").read_text().count("\n") == 3


@pytest.mark.parametrize("more", ["", "title: mine\n"])
def test_a_modules_grid_is_read_again_if_it_is_a_whole_file(project, more):
    project.grid(GRID.replace("stages:", f"{more}    stages:" if more else "stages:"))
    project.write(
        "workflow/Snakefile",
        """
        from expgrid import bundled
        configfile: "config/config.yaml"
        module xg:
            snakefile: bundled("workflow/Snakefile")
            config: config
        use rule * from xg as xg_*
        """,
    )
    launch = project.start()
    project.wait_until_holding("a.0")
    project.edit("b: {}", "b: {}, c: {}")
    assert ("a module's config" in project.expgrid("reload").out) == bool(more)
    project.release()
    launch.finish()
    assert ("c.0" in project.starts()) != bool(more)


def test_a_launch_that_dies_before_it_answers_is_not_waited_for(project):
    project.grid(GRID)
    launch = project.start()
    project.wait_until_holding("a.0")
    launch.signal(signal.SIGSTOP)

    def kill_once_asked():
        wait_for(lambda: list(project.root.glob("results/.expgrid/reload.*.request")))
        launch.kill()

    threading.Thread(target=kill_once_asked).start()
    assert "has ended without an answer; run snakemake" in project.expgrid("reload", code=1).err


@pytest.fixture
def store(project):
    return Store(project.root / "results")


def test_each_of_several_requests_from_another_host_is_taken_up_once(project, store, monkeypatch):
    monkeypatch.setattr(processes, "is_visible", lambda _: False)
    served, answers = [], []

    def reload():
        served.append(str(len(served)))
        return Answer(True, served[-1:])

    with launch_lock(store) as number, (mailbox := Mailbox(store, number)).opened("grid.yaml"):
        mailbox.on_request = lambda: mailbox.answer(reload)
        askers = [
            threading.Thread(target=lambda: answers.append(Mailbox(store, number).ask(int)))
            for _ in range(3)
        ]
        for action in ("start", "join"):
            for asker in askers:
                getattr(asker, action)()
    assert sorted(answer.lines[0] for answer in answers) == served == ["0", "1", "2"]


def test_another_projects_launch_and_other_commands_are_not_asked(project, store):
    with launch_lock(store) as number:
        assert "cannot reload" in project.expgrid("reload", code=1).err
        theirs = {"user": 0, "project": str(project.root.parent), "results": store.results}
        project.write("results/.expgrid/launcher.json", json.dumps(theirs))
        with Mailbox(store, number).opened("grid.yaml"):
            assert "would read their files" in project.expgrid("reload", code=1).err
