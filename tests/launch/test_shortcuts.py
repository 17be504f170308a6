"""The quick ways through a launch must end as the ordinary ones do."""

import os
import signal
from collections import Counter

import pytest

from expgrid.store import processes
from expgrid.store.lease import Lease
from harness import wait_for
from harness.gpus import StandInGpus

NOTE_RECORDS_READ = """
    import sys

    def note(event, arguments):
        if event == "open" and str(arguments[0]).endswith("/record.json"):
            print("read a record", file=sys.stderr)

    sys.addaudithook(note)
"""
OWN_RULE = """
rule listing:
    input: grid.stamps("train")
    output: "listing.txt"
    params: dirs=grid.dirs("train")
    shell: "ls {params.dirs:q} > {output}"
"""


def test_a_finished_grid_is_known_without_reading_a_record(project):
    project.grid("""
        experiments: {a: {}, b: {}}
        stages: {train: {command: "echo x >> starts; touch {dir}/model"}}
    """)
    project.snakemake()
    project.env["PYTHONPATH"] = str(project.write("spy/sitecustomize.py", NOTE_RECORDS_READ).parent)
    quick = project.snakemake().err.splitlines()
    (project.root / "results/.expgrid/receipt.json").unlink()
    slow = project.snakemake().err.splitlines()
    assert "read a record" in slow
    assert quick == [line for line in slow if line != "read a record"]
    assert any("a.0 = b.0" in line for line in quick)  # advice that takes the expanded grid

    with (project.root / "workflow/Snakefile").open("a") as file:
        file.write(OWN_RULE)
    project.snakemake("listing.txt")
    assert (project.root / "listing.txt").read_text().count("model") == 2
    assert (project.root / "starts").read_text() == "x\n"


@pytest.mark.parametrize("where", ["workflow/Snakefile", "workflow/own.smk"])
def test_a_file_that_the_users_own_code_leaves_open_is_flushed(project, where):
    project.grid("{experiments: {a: {}}, stages: {train: {command: 'true'}}}")
    project.write("workflow/own.smk", "")
    project.edit("# The grid", 'include: "own.smk"\n#', "workflow/Snakefile")
    with (project.root / where).open("a") as file:
        file.write('class Notes:\n    file = open("notes", "w")\n\nNotes.file.write("kept")\n')
    project.snakemake()
    assert (project.root / "notes").read_text() == "kept"


def test_a_forked_runner_gives_a_command_what_the_rules_shell_line_would(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: env >> env.txt; grep -E '^(Sig[BI]|Umask)' /proc/self/status >> env.txt
            resources: {cpus: 2}
    """)

    def surroundings():
        project.snakemake("-F", "--default-resources", "tmpdir='trace'")
        lines = (project.root / "env.txt").read_text().splitlines()
        (project.root / "env.txt").unlink()
        return {line for line in lines if not line.startswith(("EXPGRID_FAMILY=", "SHLVL="))}

    forked = surroundings()
    project.edit("# The grid", 'shell.prefix("export PREFIXED=1; ")\n#', "workflow/Snakefile")
    assert surroundings() ^ forked == {"PREFIXED=1"}
    assert {"OMP_NUM_THREADS=2", "TMPDIR=trace"} <= forked


def test_the_fork_server_can_be_killed_and_ends_with_its_launch(project):
    project.site(max_jobs=1)
    project.grid("""
        experiments: {a: {}, b: {}}
        stages:
          train:
            command: TRACE; hold
    """)

    def server_of(name):
        project.wait_until_holding(name)
        runner = Lease(str(project.root / "results/train" / name)).holder().process
        server = processes.identify(processes.status(runner["pid"]).parent)
        with open(f"/proc/{server['pid']}/cmdline") as file:
            assert "expgrid.runner.forkserver" in file.read()
        return server

    launch = project.start()
    os.kill(server_of("a.0")["pid"], signal.SIGKILL)
    project.release("a.0")
    second = server_of("b.0")
    launch.kill()
    wait_for(lambda: not processes.is_alive(second))
    project.release()
    wait_for(lambda: set(project.states().values()) == {"done"})
    assert project.starts() == ["a.0", "b.0"]


def test_a_supervisor_takes_task_after_task_and_carries_nothing_over(project):
    StandInGpus(project, 1)
    project.site(max_jobs=1)
    project.grid("""
        replicas: 3
        experiments: {a: {}}
        stages:
          train:
            command: &look |
              runner=$(cut -d' ' -f4 /proc/$PPID/stat)
              grep -q '^flags:.01000' /proc/$runner/fdinfo/0  # its children inherit an input
              echo $runner $(ls /proc/$runner/fd | wc -l) $OMP_NUM_THREADS $TMPDIR >> seen
            resources: {cpus: 2, gpus: 1}
          eval:
            command: *look
            resources: {gpus: 1}
    """)
    project.snakemake("--cores", "2", "--set-resources", "train:tmpdir=trace")
    seen = [line.split() for line in (project.root / "seen").read_text().splitlines()]
    assert len({runner for runner, *_ in seen}) == 1
    assert int(seen[-1][1]) <= int(seen[0][1]) + 2  # it may be closing one or two just then
    assert Counter((threads, scratch == "trace") for *_, threads, scratch in seen) == {
        ("2", True): 3,
        ("1", False): 3,
    }
    wait_for(lambda: processes.status(int(seen[0][0])) is None)


def test_an_idle_supervisor_can_be_killed(project):
    project.grid("""
        experiments: {a: {}, b: {}}
        stages:
          train:
            command: TRACE; cut -d' ' -f4 /proc/$PPID/stat > {dir}/runner; hold
          eval:
            per: []
            needs: [train]
            command: TRACE_eval
    """)
    launch = project.start("--cores", "2")
    project.wait_until_holding("a.0", "b.0")
    project.release("a.0")
    launch.wait_for_text("train/a.0 done")
    idle = int((project.dir("train/a.0") / "runner").read_text())
    wait_for(lambda: os.readlink(f"/proc/{idle}/fd/1") == os.devnull)
    os.kill(idle, signal.SIGTERM)
    wait_for(lambda: processes.status(idle) is None)
    project.release()
    launch.finish()
    assert project.starts() == ["a.0", "b.0", "eval:all"]


def test_more_tasks_run_at_once_than_the_soft_limit_on_open_files_would_allow(project):
    project.grid("""
        replicas: 16
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; until [ $(wc -l < trace/starts) = 16 ]; do sleep 0.2; done
            resources: {time: 60s}
    """)
    project.run("sh", "-c", "ulimit -Sn 48; snakemake --cores 16")
    assert len(project.starts()) == 16
