"""A search whose jobs are all handed over at once."""

from harness import wait_for


def test_immediate_submit_hands_over_the_trials_and_then_the_finals(project):
    project.grid("""
        experiments:
          a: {tune: {space: {size: [1, 2]}, metric: min:dev}}
        stages:
          train:
            command: TRACE; [ {size} != 1 ]; echo dev={size}
            metrics: {dev: 'dev=(.+)'}
          eval: {command: TRACE_eval}
    """)

    def hand_over():
        text = project.snakemake("--immediate-submit").err
        wait_for(lambda: not project.backend.live_jobs(project), "the jobs to end")
        return text

    assert "Still to choose for a: when those trials have ended, repeat" in hand_over()
    assert project.starts() == ["a_size-1.trial", "a_size-2.trial"]
    assert "Search a: chose size = 2" in hand_over()
    assert project.states()["eval/a.0"] == "done"
