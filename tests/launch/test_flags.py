"""Snakemake's own flags, and what a launch runs after the grid has been edited."""

import re
import shutil

GRID = """
    axes: {lang: [es, no]}
    replicas: 1
    experiments:
      a: {params: {lr: 0.1}}
    stages:
      prepare: {command: "TRACE_prepare; echo {lang}", per: [lang]}
      train: {command: "TRACE; echo {lr} > {dir}/model", resources: {time: 1h}}
      eval:
        command: |
          TRACE_eval
          echo "{\\"lr_read\\": $(cat {train}/model)}" > {dir}/metrics.json
"""


def new_starts(project, *flags):
    project.write("trace/starts", "")
    project.snakemake(*flags)
    return project.starts()


def test_until_select_force_and_edits_run_exactly_what_they_should(project):
    project.grid(GRID)
    assert "train/a.no.0" in project.snakemake("-n").text
    assert not (project.root / "results").exists()

    flags = ["--profile", "local", "--until", "train", "--config", "select=*.no.*"]
    assert new_starts(project, *flags) == ["a.no.0", "prepare:no"]
    assert [row["state"] for row in project.table("runs")] == ["waiting", "waiting"]
    assert new_starts(project) == ["a.es.0", "eval:a.es.0", "eval:a.no.0", "prepare:es"]

    old = project.dir("train/a.es.0")
    assert "2 forced" in project.snakemake("-n", "-R", "train").err
    assert set(project.states().values()) == {"done"}
    assert new_starts(project, "train", "-R", "train", "eval", "--config", "select=a.es.0") == [
        "a.es.0"
    ]
    assert (old / "model").exists()
    assert (project.dir("train/a.es.0") / "attempts").read_text() == "x\n"
    # The evaluation of the retired model is no longer shown.
    assert [row["lr_read"] for row in project.table("runs")] == ["", "0.1"]
    assert not (project.root / "results/eval/a.es.0").is_symlink()

    assert len(new_starts(project, "-F")) == 6
    project.edit("replicas: 1", "# now two\nreplicas: 2")
    project.edit("time: 1h", "time: 2h, cpus: 64")
    assert new_starts(project) == ["a.es.1", "a.no.1", "eval:a.es.1", "eval:a.no.1"]


def test_equal_versions_run_once_and_results_survive_renaming_moving_and_pruning(project):
    project.grid("""
        experiments: {a: {sweep: {lr: [1, 2]}}}
        stages:
          pretrain:
            command: echo pretrain >> trace/starts; touch {dir}/weights
            outputs: [weights]
          tune: {command: "echo tune{lr} >> trace/starts; ls {pretrain}/weights"}
    """)
    assert "1 equal to another" in project.snakemake().err
    assert project.starts() == ["pretrain", "tune1", "tune2"]
    (project.dir("pretrain/a_lr-2.0") / "weights").unlink()

    project.root = project.root.rename(project.root.with_name("moved"))
    project.edit("{a: ", "{renamed: ")
    assert new_starts(project) == []
    assert sorted(path.name for path in (project.root / "results/tune").iterdir()) == [
        "renamed_lr-1.0",
        "renamed_lr-2.0",
    ]
    shutil.rmtree(project.dir("tune/renamed_lr-2.0").parent)
    assert project.states()["tune/renamed_lr-2.0"] == "waiting"


def test_configfile_replaces_the_default_grid_and_is_read_as_text(project):
    (project.root / "other.yaml").write_bytes(
        "\ufeffaxes: {lang: [no]}\r\nexperiments: {c: }\r\nresults: my out\r\n"
        "stages: {my-stage: {command: 'echo {lang} >> trace/starts'}}\r\n".encode()
    )
    project.snakemake("--configfile", "other.yaml")
    assert project.starts() == ["no"]
    assert list(project.status("--configfile", "other.yaml")) == ["my-stage/c.no.0"]
    assert (project.root / "my out/tables/runs.csv").exists()


def test_bad_input_is_one_line_and_touches_nothing(project):
    project.grid(GRID.replace("time:", "tine:"))
    assert project.snakemake(code=1).err == (
        'config/config.yaml:8: stages.train.resources: unknown key "tine"; did you mean "time"?\n'
    )
    project.grid(GRID)
    assert 'did you mean "select"?' in project.snakemake("--config", "selct=a*", code=1).err
    assert (
        "matches no run; use one of: a.*"
        in project.expgrid("check", "--config", "select=a", code=1).err
    )
    assert "expgrid accept" in project.snakemake("--touch", code=1).err
    assert not (project.root / "results").exists()


def test_a_rule_of_the_users_own_follows_a_stage_and_its_changes(project):
    project.grid(GRID)
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(
            "\nrule mine:\n"
            "    input: grid.stamps('train', '*.{lang}.*')\n"
            "    output: 'models.{lang}.txt'\n"
            "    params: dirs=grid.dirs('train', '*.{lang}.*')\n"
            "    shell: 'echo mine >> trace/starts; cat {params.dirs:q}/model > {output}'\n"
        )
    assert new_starts(project, "models.es.txt") == ["a.es.0", "mine", "prepare:es"]
    assert new_starts(project, "models.es.txt") == []
    project.edit("0.1", "0.2")
    assert new_starts(project, "models.es.txt") == ["a.es.0", "mine"]
    project.edit("0.2", "0.1")  # back to a model that is older than the output
    assert new_starts(project, "models.es.txt") == ["mine"]
    assert (project.root / "models.es.txt").read_text() == "0.1\n"


def test_runs_are_finished_one_after_another_and_snakemake_counts_their_jobs(project):
    project.grid("""
        replicas: 6
        experiments: {a: {}}
        stages:
          train: {command: "TRACE; [ {seed} != 1 ]; [ {seed} != 4 ] || hold"}
          eval: {command: TRACE_eval}
          skipped: {command: TRACE, needs: [eval]}
    """)
    first = project.start("--cores", "1", "--until", "eval")
    project.wait_until_holding("a.4")
    first.kill()
    in_order = ["a.0", "eval:a.0", "a.1", "a.2", "eval:a.2", "a.3", "eval:a.3", "a.4"]
    assert list(project.devices()) == in_order
    (log,) = (project.root / ".snakemake/log").iterdir()
    assert re.search(r"^train +6\neval +6\ntotal +12$", log.read_text(), re.MULTILINE)

    second = project.start("--omit-from", "skipped")
    project.release()
    assert "train/a.1 failed (exit)" in second.finish(code=1)
    assert project.starts() == sorted([*in_order, "a.1", "eval:a.4", "a.5", "eval:a.5"])
    assert 'did you mean "train"?' in project.snakemake("-R", "trian", code=1).err
