"""A doomed stage's tasks leave the queue with no failure on record, and come back if it is not."""

import pytest

from harness import wait_for

# Room for two tasks at a time, on one host.
NARROW = {
    "local": ({}, "{cpus: 2}"),
    "slurm": ({"slurm": {"exclude": "n2"}}, "{gpus: 2}"),
    "oar": ({"oar": {"properties": "host = 'gpu1'"}}, "{gpus: 1}"),
    "pool": ({"pool": {"hosts": {"gpu1": [0, 1]}}}, "{gpus: 1}"),
}


@pytest.mark.alone
def test_queued_tasks_are_held_back_until_a_running_one_succeeds(project):
    if project.backend.name not in NARROW:
        pytest.skip("needs a queue of a known width")
    site, resources = NARROW[project.backend.name]
    project.site(**site)
    project.grid(
        """
        replicas: 6
        stop_after: 2
        experiments: {a: {}}
        stages:
          train:
            command: |
              TRACE
              for place in 1 2 3; do mkdir trace/place$place 2>/dev/null && break; place=; done
              case $place in 2|3) exit 1;; *) hold;; esac
            resources: RESOURCES
    """.replace("RESOURCES", resources)
    )
    launch = project.start()
    launch.wait_for_text("held back in train of a")
    wait_for(lambda: "queued" not in project.states().values(), "the queue to empty")
    wait_for(lambda: list(project.states().values()).count("failed") == 2, "no other failure")
    assert list(project.states().values()).count("waiting") in (2, 3)
    wait_for(lambda: project.backend.live_jobs(project) in (None, 1, 2), "their jobs to leave")

    project.release()
    text = launch.finish(1)
    assert text.count("stop_after:") == text.count("is no longer held back") == 1
    assert "cancelled" not in text
    assert "Tasks: 4 done, 2 failed" in text
    assert len(project.starts()) in (6, 7)  # one may get its place just as it is withdrawn


@pytest.mark.alone
def test_a_queued_trainer_leaves_with_its_workers_and_comes_back_with_them(project):
    if project.backend.name != "slurm":
        pytest.skip("one scheduler is enough, and this one starts teams quickly")
    project.site(**NARROW["slurm"][0])
    project.grid("""
        replicas: 5
        stop_after: 1
        experiments: {a: {}}
        stages:
          train:
            command: |
              TRACE
              until [ -e {dir}/../workers-started ]; do sleep 0.1; done
              [ {seed} != 1 ]
              hold
            resources: {gpus: 2}
          agent: {command: "sleep 600", during: train}
    """)
    launch = project.start()
    launch.wait_for_text("held back in train of a")
    wait_for(lambda: project.states()["agent/a.4.0"] == "waiting", "it to leave the queue")
    project.release()
    text = launch.finish(1)
    assert "agent/a.4.0 done" in text
    assert "Tasks: 9 done, 1 failed" in text
