"""Sites as they are: their spelling, limits, slurm.conf and variables."""

import json
import subprocess

import pytest

from clusters.slurm.lab import FOLDER, USER, job_fields, jobs, reconfigured, slurm
from harness import wait_for
from harness.grids import ON_TWO_NODES

pytestmark = pytest.mark.xdist_group("gpus")

HOLDING = "{experiments: {a: {}}, stages: {train: {command: 'TRACE; hold', resources: {%s}}}}"


def asked_for(project):
    """Each stage's generic resources, as Slurm has understood them."""
    found = {}
    for job in jobs(project):
        fields = job_fields(job["id"])
        asked = (f"{per}={fields.get(f'TresPer{per}')}" for per in ("Job", "Node"))
        plain = (text.replace("gres/", "").replace("gres:", "") for text in asked)
        found[job["name"].partition(":")[0]] = " ".join(t for t in plain if "None" not in t)
    return found


@pytest.mark.brief
def test_gpus_from_resources_options_and_variables_make_one_request(project):
    project.env["SBATCH_GRES"] = "gpu:2"
    project.env["SBATCH_PARTITION"] = "gpu"
    project.site(
        slurm={"gpu_type": "p100"},
        stages={
            "scratch": {"slurm": {"extra": "--gres=lscratch:10"}},
            "spelt": {"slurm": {"gpu_option": "--gpus-per-node"}},
            "whole": {"slurm": {"gpu_option": "none"}},
        },
    )
    project.grid("""
        experiments: {a: {}}
        stages:
          cpu: {command: &show 'echo "$CUDA_VISIBLE_DEVICES" {gpu_ids}'}
          option: {command: *show, resources: {sbatch: --gpus-per-node=1}}
          both: {command: *show, resources: {gpus: 1, gpu_type: v100, sbatch: --gpus=1}}
          no_gres: {command: *show, resources: {gpus: 1, sbatch: --gres=none}}
          scratch: {command: *show, resources: {gpus: 1}}
          spelt: {command: *show, resources: {gpus: 1}}
          whole: {command: *show, resources: {gpus: 1}}
    """)
    assert "SBATCH_GRES is set in your shell" in project.snakemake().err
    assert asked_for(project) == {
        "cpu": "",
        "option": "Node=gpu:p100:1",
        "both": "Job=gpu:v100:1",
        "no_gres": "Node=gpu:p100:1",
        "scratch": "Node=lscratch:10,gpu:p100:1",
        "spelt": "Node=gpu:p100:1",
        "whole": "",
    }
    assert {job_fields(job["id"])["Partition"] for job in jobs(project)} == {"gpu"}
    for stage in asked_for(project):
        seen = project.printed(f"{stage}/a.0").split()
        assert seen in ([[]] if stage == "cpu" else [[n, n] for n in "0123"]), stage


@pytest.mark.brief
def test_a_site_that_wants_a_total_of_gpus_gives_each_node_its_share(project):
    project.site(slurm={"gpu_option": "--gpus"})
    project.grid(ON_TWO_NODES % "true")
    project.snakemake()
    assert asked_for(project) == {"train": "Job=gpu:2 Node=gpu:1"}
    assert [devices.isdigit() for devices in project.devices().values()] == [True, True]


@pytest.mark.brief
def test_a_time_that_decides_the_result_is_never_cut(project):
    cutting = f'#!/bin/sh\nexec {FOLDER}/bin/sbatch "$@" --time=1\n'  # as a site's filter does
    (sbatch := project.write("site/sbatch", cutting)).chmod(0o755)
    project.env["PATH"] = f"{sbatch.parent}:{project.env['PATH']}"
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: TRACE, resources: {time: 1h}, on_timeout: done}
          fits: {command: TRACE_eval, resources: {time: 1m}, on_timeout: done, grace: 5s}
    """)
    said = project.snakemake(code=1).err
    assert "train/a.0 failed (submit): Slurm cut the time limit from 1h to 1m" in said
    assert project.states() == {"train/a.0": "failed", "fits/a.0": "done"}
    assert project.starts() == ["eval:a.0"]


def test_passing_errors_cost_no_task_and_submit_none_twice(project):
    """Slurm cannot be made to say these at will, so a script round sbatch does."""
    script = f"""\
        #!/bin/sh
        fail() {{ echo "sbatch: error: Batch job submission failed: $1" >&2; exit 1; }}
        mkdir first 2>/dev/null && fail 'System submissions disabled'
        {FOLDER}/bin/sbatch "$@" >/dev/null
        fail 'Message receive failure'
    """
    (sbatch := project.write("site/sbatch", script)).chmod(0o755)
    project.env["PATH"] = f"{sbatch.parent}:{project.env['PATH']}"
    project.grid("{experiments: {a: {}}, stages: {train: {command: TRACE}}}")
    assert "System submissions disabled" in project.snakemake().err
    assert (len(jobs(project)), project.starts()) == (1, ["a.0"])


@pytest.mark.brief
def test_a_job_too_long_for_one_of_its_partitions_waits_for_the_other(project):
    busy = ["--parsable", "--output=/dev/null", "--gres=gpu:v100:4", "--wrap=sleep 600"]
    blocker = slurm("sbatch", *busy, user=USER)
    try:
        wait_for(lambda: job_fields(blocker)["JobState"] == "RUNNING")
        project.site(poll="0.5s", slurm={"partition": "gpu,short"})
        project.grid("""
            experiments: {a: {}}
            stages:
              train: {command: TRACE, resources: {gpus: 1, gpu_type: v100, time: 1h}}
              later: {command: TRACE_eval, resources: {time: 8-0}}
        """)
        launch = project.start()
        wait_for(lambda: [j["reason"] for j in jobs(project)] == ["PartitionTimeLimit"] * 2)
        launch.wait_for_text("later/a.0 failed (submit): Slurm would never start job")
        assert project.states()["train/a.0"] == "queued"
    finally:
        slurm("scancel", blocker)
    launch.finish(code=1)
    assert project.states()["train/a.0"] == "done"


@pytest.mark.brief
def test_an_old_slurm_conf_and_the_users_filters_hide_no_job(project):
    old = (FOLDER / "etc/slurm.conf").read_text() + "ControlMachine=old\n"
    project.env["SLURM_CONF"] = str(project.write("slurm.conf", old))
    project.env |= {"SQUEUE_PARTITION": "short", "SCANCEL_STATE": "RUNNING"}
    project.grid(HOLDING % "sbatch: --hold")
    project.snakemake("--immediate-submit")
    assert "error: Ignoring ControlMachine" in project.run("squeue").err
    assert project.states() == {"train/a.0": "queued"}
    project.expgrid("cancel")
    assert [job["state"] for job in jobs(project)] == ["CANCELLED"]


@pytest.mark.brief
def test_a_launch_inside_an_allocation_finds_slurm_and_passes_on_none_of_that_job(project):
    project.grid("""
        experiments: {a: {}}
        stages: {train: {command: 'echo "${SLURM_MEM_PER_NODE-} $SLURM_JOB_NAME"'}}
    """)
    project.run("srun", "--mem=2G", "snakemake", "--profile", "slurm")
    assert project.printed("train/a.0") == " train:a.0\n"


def test_a_job_that_slurm_holds_after_its_exit_is_not_shown_as_running(project):
    project.grid(HOLDING % "")
    project.snakemake("--immediate-submit")
    project.wait_until_holding("a.0")
    slurm("scontrol", "requeuehold", "State=SpecialExit", job := jobs(project)[0]["id"])
    wait_for(lambda: jobs(project)[0]["state"] == "SPECIAL_EXIT")
    assert project.states() == {"train/a.0": "queued"}
    assert f"scontrol release {job}" in project.expgrid("status").out


@pytest.mark.alone
def test_a_colleagues_job_that_slurm_hides_is_unknown(project):
    project.grid(HOLDING % "sbatch: --hold")
    project.snakemake("--immediate-submit")

    def guest_sees():
        how = {"cwd": project.root, "env": project.env, "user": "slurmguest", "group": "slurmguest"}
        done = subprocess.run(["expgrid", "status", "--json"], capture_output=True, **how)
        assert done.returncode == 0, done.stderr
        return [row["state"] for row in json.loads(done.stdout)]

    subprocess.run(["chmod", "-R", "a+rX", project.root], check=True)
    assert guest_sees() == ["queued"]
    with reconfigured("PrivateData", "jobs"):
        assert guest_sees() == ["unknown"]
        assert project.states() == {"train/a.0": "queued"}
