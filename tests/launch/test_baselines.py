"""A real launch of an experiment that changes and skips stages."""

import json

from launch.test_executors import OWN_COMMAND, START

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


def test_only_that_experiment_runs_here_and_it_reads_its_parameters_from_a_file(project):
    project.write("start.sh", START)
    project.grid(GRID)
    project.snakemake(*OWN_COMMAND)
    assert project.starts() == ["eval:prompting.0", "eval:tuned.0", "tuned.0"]
    assert project.printed("eval/prompting.0") == "no\n"
    assert project.printed("eval/tuned.0") == "yes\n"
    given = (project.dir("eval/prompting.0") / "args.json").read_text()
    assert json.loads(given) == {"lr": 0.001, "note": "it's $HOME"}
