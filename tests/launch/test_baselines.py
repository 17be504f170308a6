"""A real launch of an experiment that changes and skips stages."""

import json

import pytest

from launch.test_executors import CUSTOM, OWN_COMMAND, START

GRID = """
    params: {lr: 1e-3, note: "it's $HOME"}
    experiments:
      tuned: {}
      prompting:
        stages:
          train: {skip: true}
          eval: {command: 'TRACE_eval; cp {args:file} {dir}; echo ${IN_JOB-no}', local: true}
    stages:
      train: {command: "TRACE"}
      eval: {command: "TRACE_eval; test -d {train}; echo ${IN_JOB-no}"}
"""


@pytest.mark.parametrize("flags", [["--profile", "custom"], OWN_COMMAND], ids=["ours", "foreign"])
def test_only_that_experiment_runs_here_and_it_reads_its_parameters_from_a_file(project, flags):
    project.write("start.sh", START)
    project.site(poll="1s", custom=CUSTOM)
    project.grid(GRID)
    project.snakemake(*flags)
    assert project.starts() == ["eval:prompting.0", "eval:tuned.0", "tuned.0"]
    assert project.printed("eval/prompting.0") == "no\n"
    assert project.printed("eval/tuned.0") == "yes\n"
    given = (project.dir("eval/prompting.0") / "args.json").read_text()
    assert json.loads(given) == {"lr": 0.001, "note": "it's $HOME"}
