"""Submit and log out: --immediate-submit and --config after=KEY."""

from clusters.slurm.lab import USER, jobs, slurm
from harness import wait_for


def test_the_whole_grid_is_handed_over_and_collected_later(project):
    project.grid("""
        experiments: {good: {params: {code: 0}}, bad: {params: {code: 1}}}
        stages:
          prepare: {command: TRACE_prepare, per: [], local: true}
          train: {command: "TRACE; hold; exit {code}"}
          eval:
            command: |
              TRACE_eval
              echo '{"score": 7}' > {dir}/metrics.json
          summary: {command: TRACE, needs: [eval], per: [], local: true}
    """)
    assert "Submitted tasks go on" in project.snakemake("--immediate-submit").err
    project.wait_until_holding("good.0", "bad.0")
    assert project.starts() == ["bad.0", "good.0", "prepare:all"]
    assert project.status()["eval/good.0"]["detail"] == "pending: Dependency"
    project.snakemake("--immediate-submit")
    assert len(jobs(project)) == 4

    project.release()
    wait_for(lambda: not project.backend.live_jobs(project))
    assert list(project.states().values()) == [
        "done",
        "done",
        "failed",
        "done",
        "blocked",
        "blocked",
    ]
    project.expgrid("table")
    assert [row["score"] for row in project.table("runs")] == ["7", ""]

    project.edit("{code: 1}", "{code: 00}")
    project.snakemake()
    assert project.starts().count("good.0") == project.starts().count("eval:good.0") == 1
    assert set(project.states().values()) == {"done"}


def test_after_waits_for_other_jobs_and_says_when_there_are_none(project):
    project.grid("{experiments: {a: {}}, stages: {train: {command: TRACE}}}")
    assert (
        'none of your jobs has "corpus"' in project.snakemake("-n", "--config", "after=corpus").err
    )
    other = ["--parsable", "--job-name=the-corpus", "--output=/dev/null", "--wrap=sleep 600"]
    other_id = slurm("sbatch", *other, user=USER)
    try:
        launch = project.start("--config", "after=corpus")
        wait_for(lambda: [job["reason"] for job in jobs(project)] == ["Dependency"])
        assert project.starts() == []
    finally:
        slurm("scancel", other_id)
    assert other_id in launch.finish()
    assert project.starts() == ["a.0"]
