"""One launch tunes, stops weak trials early, and runs the winner with fresh seeds."""

GRID = """
    replicas: 2
    experiments:
      a:
        tune:
          space: {size: [1, 2, 3]}
          metric: min:dev
          halving: {param: epochs, values: [1, 2], keep: 1/2}
    stages:
      train:
        command: |
          TRACE
          [ {size} != 1 ]
          [ -z {previous} ] || cp {previous}/log {dir}/log
          echo "{size} {epochs} {seed}" >> {dir}/log
          echo "dev=$(({epochs} == 1 ? {size} : -{size}))"
        metrics: {dev: 'dev=(.+)'}
"""


def test_the_winner_of_the_last_rung_runs_by_itself_and_a_failed_trial_stops_nothing(project):
    project.grid(GRID)
    text = project.snakemake(code=1).err

    assert "Search a: chose size = 3; epochs = 2 by the lowest dev, -3, among 3" in text
    assert "train/a_epochs-1_size-1.trial failed (exit)" in text
    trials = [f"a_epochs-{n}_size-{size}.trial" for n in (1, 2) for size in range(n, 4)]
    assert project.starts() == sorted([*trials, "a.0", "a.1"])
    logs = {
        name: (project.dir(f"train/{name}") / "log").read_text() for name in (trials[-1], "a.1")
    }
    assert list(logs.values()) == ["3 1 1000000\n3 2 1000000\n", "3 2 1\n"]
    (row,) = project.table("summary")
    assert (row["variant"], row["n"], row["chosen"]) == ("a", "2", "size = 3; epochs = 2")
