"""`stop_after` on this machine. tests/promises has it with a queue, and test_doom.py its rules."""

from harness.gpus import StandInGpus

GRID = """
    replicas: 4
    stop_after: 2
    experiments: {bad: {params: {fault: 'no file /tmp/$$/x'}}, good: {params: {fault: ''}}}
    stages:
      train: {command: 'TRACE; [ -z {fault} ] || ( echo {fault} {seed} >&2; exit 3 )'}
      eval: {command: TRACE_eval}
"""
OWN_RULE = "\nrule paper:\n    input: grid.stamps('eval')\n    shell: 'true'\n"
# Two fail at once, beside one that takes its time.
LATE_SUCCESS = """
    replicas: 5
    stop_after: 2
    experiments: {a: {}}
    stages:
      train: {command: 'TRACE; case {seed} in 0) hold;; 1|2) exit 1;; esac'}
      eval: {command: TRACE_eval}
"""


def trained(project, experiment):
    return [name for name in project.starts() if name.startswith(experiment)]


def test_the_rest_are_held_back_and_are_the_next_launchs_first(project):
    project.grid(GRID)
    text = project.snakemake("--cores", "1", code=1).text
    assert text.count("stop_after") == 1
    assert "2 tasks held back in train of bad, where 2 have failed in the same way" in text
    assert "train/bad.0 failed (exit): exit status 3\n      | no file /tmp/$$/x 0" in text
    assert "16/16] " in text
    assert "Tasks: 8 done, " in text
    assert trained(project, "bad") == ["bad.0", "bad.1"]
    assert project.states()["train/bad.3"] == "waiting"

    project.snakemake("--cores", "1", code=1)
    assert trained(project, "bad") == ["bad.0", "bad.1", "bad.2", "bad.3"]


def test_a_success_that_comes_late_lets_them_go_on_behind_a_rule_of_the_users(project):
    project.grid(LATE_SUCCESS)
    with (project.root / "workflow/Snakefile").open("a") as file:
        file.write(OWN_RULE)
    launch = project.start("paper", "--cores", "2")
    launch.wait_for_text("2 tasks held back in train of a")
    assert trained(project, "a") == ["a.0", "a.1", "a.2"]
    project.release()
    assert "train of a is no longer held back." in launch.finish(1)
    assert project.starts() == [*(f"a.{n}" for n in range(5)), "eval:a.0", "eval:a.3", "eval:a.4"]


def test_a_reload_that_mends_the_command_lets_them_go_on(project):
    project.grid("""
        replicas: 3
        stop_after: 1
        experiments: {a: {}, b: {replicas: 1, stages: {train: {command: 'TRACE; hold'}}}}
        stages: {train: {command: 'TRACE; exit 1'}}
    """)
    launch = project.start("--cores", "1")
    project.wait_until_holding("b.0")
    assert trained(project, "a") == ["a.0"]
    project.edit("exit 1", "true")
    project.expgrid("reload")
    project.release()
    assert "train of a is no longer held back." in launch.finish()
    assert set(project.states().values()) == {"done"}


def test_one_that_waits_for_a_colleagues_gpu_stops_waiting(project):
    StandInGpus(project, 2).occupy(1)
    project.grid("""
        replicas: 2
        stop_after: 1
        experiments: {a: {}}
        overrides: [{when: {replica: 0}, resources: {train: {gpus: 0}}}]
        stages: {train: {command: 'TRACE; hold; exit 1', resources: {gpus: 2}}}
    """)
    launch = project.start()
    launch.wait_for_text("GPU 1 is used by")
    project.release()
    assert "cancelled" not in launch.finish(1)
    assert project.states() == {"train/a.0": "failed", "train/a.1": "waiting"}
    assert "held back by stop_after" in project.status()["train/a.1"]["detail"]


def test_a_search_chooses_no_winner_while_trials_are_held_back(project):
    project.grid("""
        stop_after: 2
        experiments: {mlp: {tune: {space: {size: [1, 2, 3]}, metric: min:dev}}}
        stages:
          train:
            command: |
              TRACE
              [ {size} = 3 ]
              echo '{"dev": 1}' > {dir}/metrics.json
    """)
    assert "no trial has succeeded" not in project.snakemake("--cores", "1", code=1).text
    assert len(project.starts()) == 2
    assert "chose size = 3" in project.snakemake("--cores", "1", code=1).text
    assert project.states()["train/mlp.0"] == "done"
