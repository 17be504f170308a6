"""The workflow as a `module` of somebody else's Snakefile."""

import textwrap
from pathlib import Path

import pytest

from expgrid import bundled

GRID = """
axes: {lang: [es, no]}
experiments: {a: {params: {v: 1.10}}}
stages:
  train: {command: "echo train:{lang}:{v} >> trace/starts; touch {dir}/model"}
  eval: {command: "echo eval:{lang} >> trace/starts; ls {train}/model"}
"""
EACH_ONCE = ["eval:es", "eval:no", "train:es:1.10", "train:no:1.10"]


def parent(project, module="config: config", before='configfile: "grid.yaml"', after=None):
    project.write("grid.yaml", GRID)
    after = "use rule * from xg as xg_*" if after is None else textwrap.dedent(after)
    lines = ["from expgrid import bundled", before, "module xg:"]
    lines += ['    snakefile: bundled("workflow/Snakefile")', textwrap.indent(module, "    ")]
    project.write("workflow/Snakefile", "\n".join([*lines, after, ""]))


def test_config_gives_the_grid_as_it_was_typed_and_renamed_rules_take_snakemakes_flags(project):
    parent(project)
    assert "grid.yaml: 2 runs" in project.snakemake("xg_train").err
    assert project.starts() == EACH_ONCE[2:]
    assert "Job " not in project.snakemake().err
    assert project.starts() == EACH_ONCE
    assert {row["state"] for row in project.status("--configfile", "grid.yaml").values()} == {
        "done"
    }

    project.snakemake("-R", "xg_eval", "--config", "select=a.no.0")
    assert project.starts() == sorted([*EACH_ONCE, "eval:no"])
    assert "xg_train\\nname: a.no.0" in project.snakemake("--dag").out
    assert 'did you mean "xg_train"?' in project.snakemake("-R", "train", code=1).err


def test_a_parents_own_keys_and_rules_are_left_alone(project):
    rules = """
        use rule * from xg as xg_*

        use rule train from xg as xg_train with:
            threads: 2

        rule listing:
            input: xg.grid.stamps("train", "*.es.*")
            output: "listing.txt"
            params: dirs=xg.grid.dirs("train", "*.es.*")
            shell: "echo {config[title]} {config[year]} $(ls {params.dirs:q}) > {output}"

        rule everything:
            default_target: True
            input: rules.xg_all.input, "listing.txt"
    """
    parent(project, after=rules)
    project.write("own.yaml", "title: Paper\nreplica: 3\n")
    text = project.snakemake("--configfile", "own.yaml", "--config", "year=2027").err
    assert 'ignores the key "replica"; did you mean "replicas"?' in text
    assert project.starts() == EACH_ONCE
    assert (project.root / "listing.txt").read_text() == "Paper 2027 model\n"
    assert "4 done" in project.expgrid("check", "--configfile", "grid.yaml").out


def test_a_grid_inside_the_parents_file_gets_a_copy_that_commands_read_and_gc_respects(project):
    project.write("paper.yaml", f"title: Paper\nstudy:\n{textwrap.indent(GRID, '  ')}")
    parent(project, 'config: config["study"]', 'configfile: "paper.yaml"')
    assert "does not reach the module xg" in project.snakemake("-n", "--config", "cpu=true").err
    assert not (project.root / "results").exists()

    copy = "results/.expgrid/modules/xg.yaml"
    assert f"{copy}: 2 runs" in project.snakemake().err
    assert project.starts() == EACH_ONCE
    assert project.status("--configfile", copy) == project.status("--configfile", "grid.yaml")
    assert project.expgrid("gc").out.startswith("0 unused")
    (project.root / "config/config.yaml").rename(default := project.root / "aside")
    assert f"--configfile {copy}" in project.expgrid("status", code=1).err
    default.rename(project.root / "config/config.yaml")

    project.write("more.yaml", "study: {experiments: {b: {params: {v: 2}}}}")
    project.snakemake("--configfile", "more.yaml")
    project.snakemake()
    assert project.expgrid("gc").out.startswith("0 unused")

    project.edit("touch {dir}/model", "touch {dir}/model; :", "paper.yaml")
    project.snakemake("-n")
    assert "Kept 4 results" in project.expgrid("accept", "--configfile", copy).out
    assert "4 done, 0 to run" in project.snakemake().err


def test_with_no_config_it_runs_the_default_grid_and_not_the_parents_file(project):
    project.grid(GRID)
    parent(project, module="", before="")
    project.write("own.yaml", "title: Paper\n")
    text = project.snakemake("--configfile", "own.yaml", "--config", "year=2027").err
    assert "--configfile does not reach the module xg" in text
    assert project.starts() == EACH_ONCE


ONE_STAGE = '"experiments": {"a": {}}, "stages": {"train": {"command": "true"}}'
SECOND = """
    use rule * from xg as xg_*
    module other:
        snakefile: bundled("workflow/Snakefile")
    use rule * from other as other_*
"""


@pytest.mark.parametrize(
    ("how", "message"),
    [
        ({"module": 'config: config\nprefix: "sub"'}, "in place of prefix: set results:"),
        ({"after": "use rule train from xg"}, "the rule of the stage eval is left out"),
        (
            {"before": 'configfile: "grid.yaml"\nconfig["axes"]["lang"].pop(0)'},
            'False may be what Snakemake has made of "no" in grid.yaml; put that in quotes',
        ),
        ({"after": SECOND}, "only one grid"),
        (
            {"module": f'config: {{"replica": 2, {ONE_STAGE}}}'},
            'config of module xg: unknown key "replica"; did you mean "replicas"?',
        ),
        (
            {"module": f'config: {{"axes": {{"lang": ["de", False]}}, {ONE_STAGE}}}', "before": ""},
            "config of module xg: axes.lang: a YAML reader has turned no",
        ),
    ],
)
def test_what_cannot_work_is_refused_before_any_task_starts(project, how, message):
    parent(project, **how)
    assert message in project.snakemake(code=1).err
    assert not (project.root / "results").exists()


def test_the_manuals_snakefile_runs(project):
    page = Path(bundled("docs/modules.md")).read_text().partition("## A grid as a module")[2]
    project.write("workflow/Snakefile", page.split("```")[1].removeprefix("python"))
    project.grid(GRID)
    project.snakemake()
    assert project.starts() == EACH_ONCE
    assert len((project.root / "sizes.txt").read_text().splitlines()) == 2


def test_a_workdir_after_the_configfile_changes_no_value(project):
    project.write("elsewhere/trace/starts", "")
    parent(project, before='configfile: "grid.yaml"\nworkdir: "elsewhere"')
    project.snakemake()
    assert sorted((project.root / "elsewhere/trace/starts").read_text().split()) == EACH_ONCE
