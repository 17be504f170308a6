"""One task on several nodes. Back ends that cannot do that refuse it."""

import pytest

from harness import wait_for
from harness.grids import ON_TWO_NODES


@pytest.fixture
def cluster(project):
    if project.backend.name not in ("slurm", "oar"):
        pytest.skip("needs Slurm or OAR")
    return project


def test_other_back_ends_refuse_before_anything_starts(project):
    if project.backend.name in ("slurm", "oar"):
        pytest.skip("it runs there")
    project.grid(ON_TWO_NODES % "true")
    assert "stages.train.resources.nodes: only --profile slurm" in project.snakemake(code=1).err
    assert project.starts() == []


def test_each_node_runs_it_is_warned_and_continues_with_the_launch_dead(cluster):
    cluster.grid(ON_TWO_NODES % "save_on_warning; hold")
    first = cluster.start()
    cluster.wait_until_holding("rank0", "rank1")
    first.kill()
    cluster.expgrid("cancel", "train/a.0")
    out = cluster.dir("train/a.0")
    assert [(out / f"{rank}/saves").read_text() for rank in (0, 1)] == ["saved\n"] * 2

    second = cluster.start()
    wait_for(lambda: all(2 in cluster.pulses(f"rank{rank}") for rank in (0, 1)))
    second.kill()
    third = cluster.start()
    third.wait_for_text("1 adopted")
    cluster.release()
    third.finish()

    hosts = cluster.record("train/a.0")["history"][-1]["hosts"]
    lines = [line.split() for line in (out.parent / "stdout.log").read_text().splitlines()]
    said = sorted((words for words in lines[-3:] if "of" in words), key=lambda words: words[1])
    assert len(set(hosts)) == 2
    for rank, (host, words) in enumerate(zip(hosts, said, strict=True)):
        assert words[:7] == [f"[{host}]", str(rank), "of", "2", "at", said[0][5], str(rank)]
        assert words[7].isdigit()
        assert " ".join(words[8:]) == str(cluster.root)
    attempt = cluster.record("train/a.0")["history"][-1]
    assert {"mem", "cpu_seconds"} == set(attempt["used"]) & {"mem", "cpu_seconds", "is_partial"}
    assert attempt["waited"] >= 0
    assert float(cluster.table("runs")[0]["score"]) == 10
    assert cluster.status()["train/a.0"]["host"] == ",".join(hosts)


def test_one_nodes_failure_ends_all_and_names_the_cause(cluster):
    fault = "echo MemoryError >&2; exit 7"
    deaf = "trap 'seq 20 >&2' TERM; hold"
    wait = "until [ -e trace/pulse.rank0 ]; do sleep 0.1; done"
    grid = ON_TWO_NODES % f"if [ {{node_rank}} = 1 ]; then {wait}; {fault}; else {deaf}; fi"
    # The time limit's warning comes while the other node is still being waited for.
    cluster.grid(grid.replace("10m", "30s").replace("5s", "15s\n        on_timeout: done"))
    assert "train/a.0 failed (oom)" in cluster.snakemake(code=1).err
    (attempt,) = cluster.record("train/a.0")["history"]
    assert attempt["exit_code"] == 7
    log = cluster.expgrid("logs", "train/a.0").out
    assert f"{attempt['hosts'][1]} failed with exit status 7" in log
    wait_for(lambda: not cluster.backend.live_jobs(cluster))


def test_slices_end_on_all_nodes(cluster):
    grid = ON_TWO_NODES % "save_on_warning; [ $attempt = 2 ] || hold"
    cluster.grid(grid.replace("10m", "15s").replace("grace: 5s", "grace: 3s\n        slices: 2"))
    cluster.snakemake()
    assert [a["outcome"] for a in cluster.record("train/a.0")["history"]] == ["timeout", "done"]
    assert len(list(cluster.dir("train/a.0").glob("*/saves"))) == 2
