"""Searches under each way of driving Snakemake. tests/promises has the plain one."""

GRID = """
    axes: {lang: [es, eu]}
    experiments:
      mlp:
        tune: {space: {size: [1, 2, 3]}, metric: min:dev, per: lang}
    stages:
      train:
        command: |
          TRACE
          [ ! -e trace/hold.{run} ] || hold
          [ ! -e trace/fail.{run} ]
          echo {lang} {size} > {dir}/model
          echo '{"dev": {size}}' > {dir}/metrics.json
      eval: {command: TRACE_eval}
"""
OWN_RULE = """
rule models:
    input: grid.stamps("train"), grid.everything
    output: "models.txt"
    params: dirs=grid.dirs("train")
    shell: "for d in {params.dirs:q}; do cat $d/model; done >> {output}"
"""
CHECKPOINT = """
checkpoint first:
    output: touch("first.txt")

rule last:
    input: lambda w: checkpoints.first.get() and grid.stamps("train", "mlp.eu.0")(w)
    output: "last.txt"
    params: dirs=grid.dirs("train", "mlp.eu.0")
    shell: "cat {params.dirs:q}/model > {output}"
"""


def trials(lang):
    return [f"mlp_size-{size}.{lang}.trial" for size in (1, 2, 3)]


def test_a_winner_runs_while_other_searches_go_on_and_its_choice_outlasts_a_kill(project):
    project.grid(GRID)
    for name in ("hold.mlp_size-3.eu.trial", "hold.mlp.es.0", "fail.mlp_size-1.es.trial"):
        project.write(f"trace/{name}", "")
    launch = project.start()
    project.wait_until_holding("mlp_size-3.eu.trial", "mlp.es.0")
    launch.kill()
    assert "Search mlp for es: chose size = 2" in project.expgrid("status").out

    launch = project.start()
    launch.wait_for_text("adopted")
    project.release()
    launch.finish(code=1)
    finals = ["mlp.es.0", "mlp.eu.0", "eval:mlp.es.0", "eval:mlp.eu.0"]
    assert project.starts() == sorted([*trials("es"), *trials("eu"), *finals, trials("es")[0]])

    (project.root / "trace/fail.mlp_size-1.es.trial").unlink()
    old = project.dir("train/mlp.es.0")
    project.snakemake()
    assert (project.dir("train/mlp.es.0") / "model").read_text() == "es 1\n"
    assert (old / "model").read_text() == "es 2\n"


def test_a_rule_of_ones_own_gets_the_finals_in_the_same_launch(project):
    project.grid(GRID.replace("per: lang", "halving: {param: n, values: [1, 2], keep: 1/2}"))
    project.edit("echo {lang}", "true {n}; echo {lang}")
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(OWN_RULE)
    project.write("trace/fail.mlp_n-2_size-1.eu.trial", "")
    assert "then 2 trials at n = 2; then 2 finals" in project.snakemake("models.txt", "-n").err
    assert not project.starts()

    project.snakemake("models.txt", code=1)
    assert (project.root / "models.txt").read_text() == "es 2\neu 2\n"
    starts = project.starts()
    assert len(starts) == len(set(starts))
    assert len([name for name in starts if not name.startswith("eval:")]) == 6 + 4 + 2


def test_finals_that_a_checkpoint_asks_for_wait_for_the_choice(project):
    project.grid(GRID.replace("[1, 2, 3]", "[2, 1]"))
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(CHECKPOINT)
    project.snakemake("last.txt")
    assert (project.root / "last.txt").read_text() == "eu 1\n"
    assert project.starts().count("mlp.eu.0") == 1


def test_select_brings_the_trials_of_its_finals_and_forcing_runs_each_once_more(project):
    project.grid(GRID.replace("min:dev", "min:train.dev"))
    project.snakemake("--config", "select=mlp.eu.*")
    once = project.starts()
    assert once == sorted([*trials("eu"), "mlp.eu.0", "eval:mlp.eu.0"])
    project.snakemake("-R", "train", "--config", "select=mlp.eu.*")
    assert project.starts() == sorted(once * 2)


def test_a_launch_fails_where_no_trial_gives_a_number(project):
    project.grid(GRID.replace('"dev": {size}', '"dev": NaN').replace("min:dev", "min:train.dev"))
    text = project.snakemake(code=1).err
    assert "no trial gave a number for train.dev, so its finals are blocked (3 diverged)" in text
    assert project.starts() == sorted(trials("es") + trials("eu"))


def test_a_launch_with_nothing_to_do_neither_draws_nor_writes_tables(project):
    project.grid(GRID.replace("[1, 2, 3]}", "{range: [0, 1]}}, trials: 2"))
    project.snakemake()
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = {line.rpartition("|")[2].strip() for line in project.snakemake().err.splitlines()}
    assert "expgrid.grid.search.draws" in imported
    assert "scipy" not in imported
    # Snakemake's own Slurm plugin imports pandas, so look for the modules of ours that would.
    assert not imported & {"expgrid.report.aggregation", "expgrid.report.frames"}


def test_trials_run_with_their_workers_where_snakemake_must_know_every_job(project):
    project.grid("""
        experiments:
          a: {tune: {space: {size: [1, 2]}, metric: max:dev}}
        stages:
          train:
            command: TRACE; until [ -e {dir}/seen ]; do sleep 0.1; done; echo dev={size}
            metrics: {dev: 'dev=(.+)'}
          act: {during: train, command: "touch {train}/seen; sleep 300"}
    """)
    project.snakemake("--prioritize", "all")
    assert project.starts() == ["a.0", "a_size-1.trial", "a_size-2.trial"]
    assert set(project.states().values()) == {"done"}


def test_a_reload_adds_trials_and_runs_their_winner(project):
    project.grid(GRID.replace("[es, eu]", "[es]"))
    project.write("trace/hold.mlp.es.0", "")
    launch = project.start()
    project.wait_until_holding("mlp.es.0")
    project.edit("[1, 2, 3]", "[0, 1, 2, 3]")
    assert "mlp_size-0.es.trial" in project.expgrid("reload").out
    launch.wait_for_text("chose size = 0")
    project.release()
    launch.finish()
    assert (project.dir("train/mlp.es.0") / "model").read_text() == "es 0\n"
    assert project.starts().count("eval:mlp.es.0") == 1
