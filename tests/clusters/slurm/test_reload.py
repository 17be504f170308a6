"""`expgrid reload` and jobs that Slurm has queued."""

from harness import wait_for


def test_a_dropped_job_is_taken_out_of_the_queue_and_does_not_fail_the_launch(project):
    project.grid("{experiments: {a: {}}, stages: {train: {command: TRACE}}}")
    project.site(slurm={"extra": ["--begin=now+1hour"]})
    launch = project.start()
    launch.wait_for_text("submitted as job")

    project.edit("a: {}", "b: {}")
    project.site()
    assert "out of the queue: 1 task (train/a.0)" in project.expgrid("reload").out
    launch.finish()
    assert project.starts() == ["b.0"]
    wait_for(lambda: not project.backend.live_jobs(project), "an empty queue")
