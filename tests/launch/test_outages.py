"""A mount that is away for a while, and a disk that fills."""

import os
import signal
import subprocess

import pytest

from expgrid.store import processes
from expgrid.store.lease import Lease
from harness import wait_for


def test_a_launch_and_its_runners_outlast_the_absence_of_their_folder(project):
    """For longer than a beat. One command ends meanwhile, and the other goes on."""
    project.grid("""
        experiments: {ends: {}, stays: {}}
        stages:
          train:
            command: TRACE; echo model > {dir}/model; hold
            outputs: [model]
    """)
    launch = project.start()
    project.wait_until_holding("ends.0", "stays.0")
    leader = project.record("train/ends.0")["history"][-1]["process"]
    results, away = project.root / "results", project.root / "away"
    results.rename(away)
    project.release("ends.0")
    wait_for(lambda: not processes.family(leader))
    before = len(project.pulses("stays.0"))
    wait_for(lambda: len(project.pulses("stays.0")) > before + 60, "six seconds of pulses")
    assert not results.exists()
    away.rename(results)
    project.release()
    launch.finish()
    assert project.starts() == ["ends.0", "stays.0"]


@pytest.fixture
def small_disk(project):
    (results := project.root / "results").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", results]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("needs the right to mount")
    yield results
    subprocess.run(["umount", "--lazy", results], check=True)


def test_verdicts_wait_for_room_and_say_that_the_disk_was_full(project, small_disk):
    project.grid("""
        experiments: {waits: {}, leaves: {}, fails: {}}
        stages:
          train:
            command: TRACE; hold; [ $name != fails.0 ]
    """)
    launch = project.start()
    project.wait_until_holding("waits.0", "leaves.0", "fails.0")
    with pytest.raises(OSError, match="No space"):
        (small_disk / "filler").write_bytes(bytes(5 << 20))
    project.release()
    wait_for(lambda: launch.text.count("No space left on device; trying again") >= 3)
    launch.kill()
    runner = Lease(str(small_disk / "train/leaves.0")).holder().process
    os.kill(runner["pid"], signal.SIGKILL)  # as when it has waited long enough
    wait_for(lambda: not processes.is_alive(runner))
    (small_disk / "filler").unlink()
    wait_for(lambda: project.record("train/fails.0")["state"] == "failed")
    assert project.record("train/fails.0")["detail"].endswith("the disk was full as it ended")

    project.snakemake("--config", "select=waits.0,leaves.0")
    assert project.starts() == ["fails.0", "leaves.0", "waits.0"]
    notes = {row["experiment"]: row["note"] for row in project.table("runs")}
    caveat = "train: the disk was full as it ended, so its outputs may be cut short"
    assert (notes["waits"], notes["leaves"]) == (caveat, caveat)


def test_live_work_whose_task_file_was_purged_is_adopted(project):
    """One goes on running. The other has ended with no runner to see it."""
    project.grid("""
        experiments: {ends: {}, stays: {}}
        stages:
          train:
            command: TRACE; hold
    """)
    launch = project.start()
    project.wait_until_holding("ends.0", "stays.0")
    launch.kill()
    folder = project.root / "results/train"
    leader = project.record("train/ends.0")["history"][-1]["process"]
    os.kill(Lease(str(folder / "ends.0")).holder().process["pid"], signal.SIGKILL)
    project.release("ends.0")
    wait_for(lambda: not processes.family(leader))
    for name in ("ends.0", "stays.0"):
        (folder / name / "task.json").unlink()
    assert project.states() == {"train/ends.0": "unknown", "train/stays.0": "running"}

    launch = project.start()
    wait_for((folder / "stays.0/task.json").exists)
    project.release()
    launch.finish()
    assert project.starts() == ["ends.0", "stays.0"]
