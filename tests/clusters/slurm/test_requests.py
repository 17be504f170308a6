"""What Slurm is asked for, and what the user hears when it refuses."""

import pytest

from clusters.slurm.lab import FOLDER, job_fields, jobs

pytestmark = pytest.mark.xdist_group("gpus")


@pytest.fixture
def _with_wrappers(project):
    """The stock plugin drops SLURM_CONF inside its jobs, and then calls srun."""
    project.env["PATH"] = f"{FOLDER}/bin:{project.env['PATH']}"


def test_requests_come_from_the_grid_the_site_and_the_stage(project):
    project.site(
        per_gpu={"cpus": 5, "mem": "1500M"},
        setup=["greet() { echo hello; }", "export FROM_SETUP=yes"],
        slurm={
            "account": "proj",
            "partition": "gpu",
            "extra": "--hint=nomultithread --comment 'for the grant'",
        },
        stages={"eval": {"slurm": {"qos": "short", "constraint": "v100", "exclude": ["n2"]}}},
    )
    project.env["EXPORTED"] = "from the login node"
    project.grid("""
        experiments: {a: {}}
        stages:
          prepare:
            local: true
            command: echo "${SLURM_JOB_ID-none}" > {dir}/job
          train:
            command: TRACE; echo "$(greet) $FROM_SETUP $EXPORTED {gpu_ids}" > {dir}/seen
            resources: {gpus: 2, gpu_type: p100, time: "92:00:00"}
          eval:
            command: TRACE_eval
            resources: {time: 0-03:00, sbatch: --nice=5}
    """)
    preview = project.snakemake("-n", "-p").err
    assert "sbatch --parsable --job-name=train:a.0 " in preview
    assert " --cpus-per-task=10 --mem=3000M --gres=gpu:p100:2 --time=5520 " in preview
    assert not jobs(project)

    project.snakemake()
    assert [job["name"] for job in jobs(project)] == ["train:a.0", "eval:a.0"]
    train, evaluation = (job_fields(job["id"]) for job in jobs(project))
    assert train.items() >= {"CPUs/Task": "10", "MinMemoryNode": "3000M", "NodeList": "n2"}.items()
    assert train.items() >= {"TimeLimit": "3-20:00:00", "Account": "proj", "Comment": "for"}.items()
    assert evaluation.items() >= {"QOS": "short", "Partition": "gpu", "Nice": "5"}.items()
    assert evaluation.items() >= {"Features": "v100", "ExcNodeList": "n2"}.items()
    assert (evaluation["TimeLimit"], evaluation["NumCPUs"]) == ("03:00:00", "1")
    assert project.starts() == ["a.0", "eval:a.0"]
    devices = project.devices()
    assert (len(devices["a.0"].split(",")), devices["eval:a.0"]) == (2, "")
    seen = (project.dir("train/a.0") / "seen").read_text()
    assert seen == f"hello yes from the login node {devices['a.0']}\n"
    assert (project.dir("prepare/a.0") / "job").read_text() == "none\n"


def test_a_refusal_shows_slurms_words_the_task_and_the_setting(project):
    project.site(stages={"one": {"slurm": {"partition": "nowhere"}}})
    project.grid("""
        experiments: {a: {}}
        stages:
          one: {command: TRACE}
          two: {command: TRACE, resources: {gpus: 9}}
          three: {command: TRACE, resources: {time: 8-0}}
    """)
    lines = project.snakemake(code=1).err.splitlines()

    def line(task):
        return next(line for line in lines if line.startswith(f"{task} failed (submit): "))

    assert "invalid partition specified: nowhere" in line("one/a.0")
    assert "config/sites.yaml:7: default.stages.one.slurm.partition" in line("one/a.0")
    assert "Requested node configuration is not available" in line("two/a.0")
    assert "config/config.yaml:5: stages.two.resources.gpus" in line("two/a.0")
    # Slurm takes this one, and would keep it pending for ever.
    assert "config/config.yaml:6: stages.three.resources.time" in line("three/a.0")
    assert not project.backend.live_jobs(project)
    assert project.starts() == []


@pytest.mark.usefixtures("_with_wrappers")
def test_the_default_grid_runs_with_no_site_file_and_a_rule_of_the_users_own(project):
    (project.root / "config/sites.yaml").unlink()
    with (project.root / "workflow/Snakefile").open("a") as snakefile:
        snakefile.write(
            "\nrule mine:\n"
            "    input: grid.stamps('eval')\n"
            "    output: 'job.txt'\n"
            "    shell: 'echo $SLURM_JOB_NODELIST > {output}'\n"
        )
    project.snakemake(
        *["all", "mine", "--config", "select=mlp.es.0"],
        *["--expgrid-slurm-init-seconds-before-status-checks", "1"],
    )
    (row,) = (row for row in project.table("runs") if row["state"] == "done")
    assert 2.7 < float(row["test_bpc"]) < 3
    assert (project.root / "job.txt").read_text() in ("n1\n", "n2\n")


@pytest.mark.usefixtures("_with_wrappers")
def test_the_stock_executor_runs_the_workflow_with_its_slices(project):
    project.site(slurm={"account": "proj", "partition": "gpu"})
    project.grid("""
        experiments: {a: {}}
        stages:
          train:
            command: TRACE; [ $attempt = 1 ] || touch {dir}/model
            outputs: [model]
            resources: {gpus: 2, cpus: 3, mem: 2G, time: 5m, sbatch: --nice=5}
            slices: 2
    """)
    polling = [
        "--slurm-init-seconds-before-status-checks",
        "3",
        "--seconds-between-status-checks",
        "2",
    ]
    said = project.run("snakemake", "--executor", "slurm", "--jobs", "5", *polling).err
    assert "stages.train.resources.sbatch: tasks will run without --nice=5" in said
    assert project.states() == {"train/a.0": "done"}
    assert project.starts() == ["a.0", "a.0"]
    assert len(project.devices()["a.0"].split(",")) == 2
    assert job_fields(jobs(project)[0]["id"])["NumCPUs"] == "3"


def test_a_job_that_slurm_starts_without_its_gpus_does_not_run_the_command(project):
    """A later option takes them away."""
    project.site(slurm={"extra": "--gpus=0"})
    project.grid("{experiments: {a: {}}, stages: {train: {command: TRACE, resources: {gpus: 1}}}}")
    assert "without the GPUs that it asked for" in project.snakemake(code=1).err
    assert project.starts() == []
