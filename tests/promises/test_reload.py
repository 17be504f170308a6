"""A live launch takes up the edited grid and site."""


def test_new_runs_start_dropped_ones_never_do_and_live_ones_go_on(project):
    project.grid("""
        experiments: {kept: {}, live: {}, waits: {}}
        stages:
          train: {command: "TRACE; hold"}
          eval: {command: TRACE_eval}
    """)
    project.site(max_jobs=2)
    launch = project.start()
    project.wait_until_holding("kept.0", "live.0")

    project.edit("live: {}, waits: {}", "new: {sweeep: {}}")
    refusal = project.expgrid("reload", code=1).err
    assert 'did you mean "sweep"?' in refusal
    assert "The launch goes on as it was." in refusal

    project.edit("sweeep: {}", "")
    project.site(max_jobs=3, setup="true")
    answer = project.expgrid("reload").out
    assert "To run: 2 tasks (train/new.0, eval/new.0)" in answer
    assert "will not start: 3 tasks (train/waits.0, eval/live.0, eval/waits.0)" in answer
    assert "keeping their earlier settings: 1 task (train/kept.0)" in answer
    assert "Still live, but no longer in the grid: train/live.0." in answer

    project.release("kept.0")  # the test clusters may have room for only two
    project.wait_until_holding("live.0", "new.0")
    project.release()
    assert "was edited" not in launch.finish()
    assert project.starts() == ["eval:kept.0", "eval:new.0", "kept.0", "live.0", "new.0"]
    assert project.backend.has_submitted(project, 5)
    assert [(row["experiment"], row["state"]) for row in project.table("runs")] == [
        ("kept", "done"),
        ("new", "done"),
    ]
    assert "no launch is using results" in project.expgrid("reload", code=1).err
