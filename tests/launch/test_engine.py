"""The adapter to Snakemake: which releases it takes, and the user's own code around the stages."""

import re

import pytest

GRID = """
    replicas: 2
    experiments: {a: {}}
    stages:
      train: {command: "TRACE; touch {dir}/model"}
      eval: {command: TRACE_eval}
"""
EACH_ONCE = ["a.0", "a.1", "eval:a.0", "eval:a.1"]


def append(project, text):
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(text)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("snakemake.__version__ = '9.19.0'", r"9.19.0; run: pip install 'snakemake>=9.20,<10.0'$"),
        ("snakemake.__version__ = '10.0.0'", r"10.0.0; run: pip install"),
        ("del snakemake.dag.DAG.new_wildcards", r"has no snakemake.dag:DAG.new_wildcards; upgrade"),
    ],
)
def test_an_unsupported_snakemake_gets_one_plain_line(project, change, message):
    project.edit("# The grid", f"import snakemake\n{change}\n#", "workflow/Snakefile")
    (line,) = project.snakemake(code=1).err.splitlines()
    assert re.search(message, line)
    assert not (project.root / "results").exists()


def test_a_launch_prints_only_its_own_lines_and_one_with_nothing_new_writes_no_table(project):
    project.grid(GRID)
    first, *between, last = project.snakemake().err.splitlines()
    assert first.startswith("config/config.yaml: 2 runs")
    assert [line for line in between if not re.match(r"  |GPU-hours|\[\d\d:", line)] == []
    assert last == "Tasks: 4 done. Tables: results/tables"

    receipt = project.root / "results/.expgrid/receipt.json"
    written = receipt.stat().st_ino
    assert project.snakemake().err.splitlines()[1:] == [last]
    assert receipt.stat().st_ino == written


def test_handlers_run_and_a_file_that_the_users_code_leaves_open_is_flushed(project):
    project.grid(GRID)
    append(
        project,
        'class Notes:\n    file = open("notes", "w")\n\n'
        'onstart:\n    Notes.file.write("start ")\n\n'
        'onsuccess:\n    Notes.file.write(str(len(open("trace/starts").readlines())))\n',
    )
    project.snakemake()
    assert (project.root / "notes").read_text() == "start 4"


AFTER_EVERYTHING = """
rule count:
    input: grid.everything
    output: "count.txt"
    shell: "wc -l < trace/starts > {output}"
"""
CHECKPOINT = """
checkpoint choose:
    output: "choice.txt"
    shell: "echo a.1 > {output}"

def chosen(wildcards):
    name = open(checkpoints.choose.get().output[0]).read().strip()
    return grid.stamps("eval", name)(wildcards)

rule count:
    input: chosen
    output: "count.txt"
    shell: "grep -c eval:a.1 trace/starts > {output}"
"""


INDIRECTLY = AFTER_EVERYTHING.replace("grid.everything", "lambda w: grid.everything(w)")


@pytest.mark.parametrize(
    ("rules", "count"),
    [(AFTER_EVERYTHING, "4"), (INDIRECTLY, "4"), (CHECKPOINT, "1")],
    ids=["everything", "indirectly", "checkpoint"],
)
def test_rules_that_need_the_whole_dag_get_it(project, rules, count):
    project.grid(GRID)
    append(project, rules)
    project.snakemake("--cores", "8", "--", "all", "count")
    assert (project.root / "count.txt").read_text().strip() == count
    assert project.starts() == EACH_ONCE


def test_a_batch_runs_its_part(project):
    project.grid(GRID)
    project.snakemake("--batch", "all=1/2")
    assert len(project.starts()) == 2


def test_a_rule_of_the_users_own_brings_back_a_deleted_stamp_and_retrains_nothing(project):
    project.grid(GRID)
    project.snakemake()
    (project.root / "results/train/a.0/done").unlink()
    append(project, AFTER_EVERYTHING.replace("grid.everything", 'grid.stamps("train")'))
    project.snakemake("count.txt")
    assert (project.root / "count.txt").read_text().strip() == "4"


def test_tasks_run_although_the_users_file_behind_them_seems_current(project):
    project.grid(GRID)
    append(project, AFTER_EVERYTHING.replace("grid.everything", 'grid.stamps("eval")'))
    project.write("count.txt", "from a git clone")
    project.snakemake("--", "all", "count")
    assert project.starts() == EACH_ONCE
    assert (project.root / "count.txt").read_text().strip() == "4"


def test_snakemakes_retries_neither_repeat_a_task_nor_hang(project):
    project.grid(GRID.replace("touch {dir}/model", "false"))
    assert "a stage has its own key" in project.snakemake("--retries", "2", code=1).err
    assert project.starts() == ["a.0", "a.1"]


def test_a_folder_that_cannot_be_written_stops_only_its_own_tasks(project):
    project.grid("""
        experiments: {a: {}}
        stages: {other: {command: TRACE_eval}, first: {command: TRACE}}
    """)
    project.write("results/store/first", "a file in the way")
    assert "first/a.0: " in project.snakemake("--cores", "1", code=1).err
    assert project.starts() == ["eval:a.0"]
