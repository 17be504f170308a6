"""expgrid run"""

import json
import os
import shlex
import signal

import pytest

from harness.gpus import StandInGpus
from harness.terminal import Terminal

GRID = """
    axes: {lang: [es, eu]}
    params: {lr: 0.1, amp: true, width: 1}
    experiments: {a: {}}
    overrides: [{when: {lang: es}, params: {epochs: 7}}]
    stages:
      train:
        params: {epochs: 5}
        command: printf '<%s>' {seed} {args} > {dir}/model
      eval:
        command: cp {train}/model {dir}; echo {lr} $(({width} + 1)) >> {dir}/model
"""


def one_task(project, command, more=""):
    project.grid(f"experiments: {{a: }}\nstages:\n  train:\n    command: {command}\n    {more}")


def scratches(project):
    return list(project.root.glob("results/.expgrid/scratch/*/out"))


def test_the_debugger_has_the_terminal_and_ctrl_c_is_its_own(project):
    project.write("train.py", "loss = 6\nbreakpoint()\nraise SystemExit(loss)\n")
    one_task(project, "'{python} train.py'", "resources: {time: 1s}")
    project.site(wrapper="env")
    with Terminal(project, "expgrid", "run", "a.0") as terminal:
        terminal.expect("(Pdb) ")
        terminal.type("p loss * 7, 'wait' + 'ing'\n")
        terminal.expect("(42, 'waiting')\r\n(Pdb) ")
        terminal.type("\x03")
        terminal.expect("KeyboardInterrupt")
        terminal.type("loss = 9\ncontinue\n")
        assert terminal.finish() == 9
    assert "train/a.0 ended with exit status 9" in terminal.text


@pytest.mark.parametrize(("how", "status"), [("ctrl-c", 130), ("kill", 143)])
def test_it_holds_its_gpu_and_its_folder_until_it_is_stopped(project, monkeypatch, how, status):
    StandInGpus(project, 2).occupy(0)
    for name in ("PATH", "EXPGRID_CLAIMS"):
        monkeypatch.setenv(name, project.env[name])
    command = "nohup sleep 300 >/dev/null & echo $! >left; echo on {gpu_ids}; sleep 300; touch next"
    one_task(project, command, "resources: {gpus: 1}")
    with Terminal(project, "expgrid", "run", "a.0") as terminal:
        terminal.expect("on 1")
        assert "task train/a.0" in project.expgrid("gpus").out
        project.expgrid("gc", "--yes")
        assert scratches(project)
        assert project.states() == {"train/a.0": "waiting"}
        if how == "kill":
            terminal.process.send_signal(signal.SIGTERM)
        else:
            terminal.type("\x03")
        assert terminal.finish() == status
        left = (project.root / "left").read_text().strip()
        assert project.run("ps", "-ostat=", left, code=None).out[:1] in "Z"
    assert not (project.root / "next").exists()
    assert "task train/a.0" not in project.expgrid("gpus").out


def test_it_reads_finished_needs_and_never_counts_as_a_result(project):
    project.grid(GRID)
    said = project.expgrid("run", "eval/a.es.0", code=1).err
    assert "eval/a.es.0 needs train/a.es.0, which is not done; first launch: " in said
    project.run(*shlex.split(said.partition("first launch: ")[2]))
    before = project.status()

    said = project.expgrid("run", "eval/a.es.0", "--set", "lr=3").err
    (scratch,) = scratches(project)
    assert os.path.relpath(scratch, project.root) in said
    assert (scratch / "model").read_text() == "<0><--amp><--epochs><7><--lr><0.1><--width><1>3 2\n"
    project.expgrid("run", "--set", "lr=3", "train/a.es.0")
    assert project.status() == before

    assert "0 unused executions and 2 scratch folders" in project.expgrid("gc").out
    project.expgrid("gc", "--yes")
    assert not scratches(project)
    assert project.status() == before


@pytest.mark.parametrize(
    ("assignments", "words"),
    [
        ("lr=1e-3 epochs=010", "<0><--amp><--epochs><010><--lr><1e-3>"),
        ("amp=false lr=no seed=4", "<4><--epochs><7><--lr><no>"),
        ("amp=null 'lr=[1, a b]' epochs='\"true\"'", "<0><--epochs><true><--lr><1><a b>"),
        ("amp= 'lr=$(id): #1;{x}=*'", "<0><--epochs><7><--lr><$(id): #1;{x}=*>"),
    ],
)
def test_values_are_read_like_the_grids_and_stay_text(project, assignments, words):
    project.grid(GRID)
    project.expgrid("run", "train/a.es.0", "--set", *shlex.split(assignments))
    assert (scratches(project)[0] / "model").read_text() == f"{words}<--width><1>"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a.es.0", "matches 2 tasks (train/a.es.0, eval/a.es.0); name one"),
        ("train/a.es.0 lr=1", "name one task, as in"),
        ("trian/a.es.0", 'did you mean "train/a.es.0"?'),
        ("train/a.es.0 --config select=a.eu.0", "matches no task that --config select chooses"),
        ("train/a.es.0 --set epoch=1", 'no such parameter; did you mean "epochs"?'),
        ("train/a.es.0 --set lang=eu", "is part of a task's name"),
        ("train/a.es.0 --set lr", '"lr" is not KEY=VALUE'),
        ("train/a.es.0 --set lr=[1,", "--set lr:1: not valid YAML"),
        ("train/a.es.0 --set lr=[[1]]", "write one value, or a list"),
        ("eval/a.es.0 --set amp=false", "the command of eval does not use it"),
        ("eval/a.es.0 --set width=x[$(id)]", "--set: {width}"),
    ],
)
def test_a_mistake_starts_nothing(project, words, message):
    project.grid(GRID)
    assert message in project.expgrid("run", *words.split(), code=1).err
    assert not scratches(project)


def test_an_experiments_own_stage_finds_the_changed_value_in_its_file(project):
    project.grid("""
        params: {shots: 0, model: small}
        experiments:
          tuned: {}
          prompted:
            stages: {train: {skip: true}, eval: {command: "cp {args:file} seen"}}
        stages: {train: {command: "true"}, eval: {command: "ls {train}"}}
    """)
    project.expgrid("run", "prompted.0", "--set", "shots=5")
    assert json.loads((project.root / "seen").read_text()) == {"shots": 5, "model": "small"}


def test_it_has_the_sites_settings_and_the_runners_variables_but_no_hook(project):
    project.site(setup="export A=setup", wrapper="env B=wrapper", env={"C": "env"})
    words = "$A $B $C ${EXPGRID_HOOK-unhooked} {nodes} {node_rank} {id} {port} $MASTER_PORT"
    one_task(project, f"echo {words} > seen", "resources: {nodes: 2}\n    outputs: model")
    said = project.expgrid("run", "train").err
    assert "It runs as one node here, and not as 2." in said
    assert "it did not write its outputs: model" in said
    *seen, port, default_port = (project.root / "seen").read_text().split()
    run_id = scratches(project)[0].parent.name
    assert seen == ["setup", "wrapper", "env", "unhooked", "1", "0", run_id]
    assert int(port) == int(default_port)


def test_a_task_whose_gpus_are_not_here_is_refused_with_both_ways_out(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    one_task(project, "'true'", "resources: {gpus: 2}")
    said = project.expgrid("run", "train", code=1).err
    assert "--config cpu=true" in said
    assert "srun --gres=gpu:2 --pty expgrid run" in said
    project.expgrid("run", "train", "--config", "cpu=true")


def test_a_trainer_runs_without_its_workers_and_a_worker_not_at_all(project):
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: "true"}
          act: {command: "true", during: train}
    """)
    assert "without its workers" in project.expgrid("run", "train").err
    assert "act/a.0.0 is a worker" in project.expgrid("run", "act", code=1).err


def test_a_stage_that_the_experiment_skips_is_named_as_such(project):
    project.grid("""
        experiments: {mlp: {}, prompt: {stages: {train: {skip: true}}}}
        stages: {train: {command: fit}, eval: {command: "score {experiment}"}}
    """)
    said = project.expgrid("run", "train/prompt.0", code=1).err
    assert "the experiment prompt skips train; try eval/prompt.0" in said
    assert "skips" not in project.expgrid("run", "train/prompt.7", code=1).err
