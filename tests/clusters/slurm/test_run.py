"""expgrid run, inside a job that the user has asked for."""

import pytest

from harness.terminal import Terminal

pytestmark = pytest.mark.xdist_group("gpus")


def test_it_takes_its_gpus_from_the_job_and_has_the_terminal(project):
    project.site(local={"gpus": [7]})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: read -p 'Name? ' name; echo "$name $CUDA_VISIBLE_DEVICES ${SLURM_NTASKS-}."
            resources: {gpus: 1}
    """)
    job = ("srun", "--account=proj", "--partition=gpu", "--time=1")
    granted = 'echo "of $CUDA_VISIBLE_DEVICES."; exec expgrid run a.0'
    with Terminal(project, *job, "--gres=gpu:2", "--pty", "sh", "-c", granted) as terminal:
        terminal.expect("Name? ")
        terminal.type("typed\n")
        assert terminal.finish() == 0
    first = terminal.text.partition("of ")[2].partition(",")[0]
    assert f"typed {first} ." in terminal.text

    said = project.run(*job, "expgrid", "run", "a.0", code=1).err
    assert "train/a.0 was not started: Slurm started the job without the GPUs" in said
