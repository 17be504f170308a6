"""Local supervisors are forked, and must behave as if the rule's shell line had started them."""

import os
import signal
from collections import Counter

from expgrid.store import processes
from expgrid.store.lease import Lease
from harness import wait_for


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
        own = ("EXPGRID_FAMILY=", "EXPGRID_TRACE=", "SHLVL=", "EXPGRID_DIR=", "EXPGRID_RUN_ID=")
        own += ("EXPGRID_PORT=", "MASTER_PORT=", "PET_MASTER_PORT=")
        return {line for line in lines if not line.startswith(own)}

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


def test_a_forked_runner_carries_nothing_over_from_the_task_before(project):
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
            resources: {cpus: 2}
          eval:
            command: *look
    """)
    project.snakemake("--cores", "2", "--set-resources", "train:tmpdir=trace")
    seen = [line.split() for line in (project.root / "seen").read_text().splitlines()]
    assert len({runner for runner, *_ in seen}) == 6
    assert int(seen[-1][1]) <= int(seen[0][1]) + 2  # it may be closing one or two just then
    assert Counter((threads, scratch == "trace") for *_, threads, scratch in seen) == {
        ("2", True): 3,
        ("1", False): 3,
    }


def test_more_tasks_run_at_once_than_the_soft_limit_on_open_files_would_allow(project):
    project.grid("""
        replicas: 16
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; until [ $(wc -l < trace/starts) = 16 ]; do sleep 0.2; done
            resources: {time: 60s}
    """)
    project.run("sh", "-c", "ulimit -Sn 20; snakemake --cores 16")
    assert len(project.starts()) == 16
