"""What Grid Engine is asked for, what a job then has, and a site's own scripts."""

import re
from pathlib import Path

from clusters.gridengine.lab import gridengine, jobs, submitted
from harness import wait_for

MANUAL = Path(__file__).parents[3] / "docs/custom.md"


def test_a_job_gets_its_resources_its_gpu_and_the_launchs_environment(project):
    project.env |= {"GREETING": "it's $me", "SGE_HGR_gpu": "7", "JOB_ID": "0"}
    project.grid("""
        experiments: {a: {}, b: {}}
        stages:
          train:
            command: TRACE; echo "$GREETING $NSLOTS $JOB_ID" > {dir}/seen; hold
            resources: {gpus: 1, cpus: 2, mem: 100M, time: 90m}
    """)
    assert "-l gpu=1 -pe smp 2 -l mem_free=50M" in project.snakemake("-n", "-p").text
    assert submitted(project) == []

    launch = project.start()
    project.wait_until_holding("a.0", "b.0")
    row = project.status()["train/a.0"]
    (request,) = re.findall(r"hard resource_list: +(.*)", gridengine("qstat", "-j", row["job_id"]))
    assert set(request.split(",")) == {"gpu=1", "mem_free=50M", "h_rt=5400"}
    assert Path(row["dir"], "seen").read_text() == f"it's $me 2 {row['job_id']}\n"
    assert sorted(project.devices().values()) == ["0", "1"]
    project.release()
    launch.finish()


def test_a_refusal_fails_the_task_in_grid_engines_words(project):
    project.site(stages={"train": {"custom": {"options": "-q nowhere"}}})
    project.grid("""
        experiments: {a: {}}
        stages:
          train: {command: TRACE}
          prepare: {command: TRACE_prepare}
    """)
    text = project.snakemake(code=1).err
    assert re.search(r'train/a.0 failed \(submit\): .*unknown queue "nowhere".*sites.yaml:', text)
    assert project.starts() == ["prepare:a.0"]


def test_the_manuals_own_submit_script_runs_a_grid_in_an_awkward_folder(project):
    site, script = re.search(
        r"## Your own submit script.*?```yaml\n(.*?)```.*?```sh\n(.*?)```", MANUAL.read_text(), re.S
    ).groups()
    project.write("submit.sh", script).chmod(0o755)
    project.write("config/sites.yaml", site)
    project.grid("""
        results: "it's a, b: $(c)"
        experiments: {a: {}}
        stages:
          train: {command: TRACE, resources: {time: 1h, mem: 1G}}
    """)
    assert "submit does not pass mem on" in project.snakemake().err
    assert project.starts() == ["a.0"]
    assert len(submitted(project)) == 1
    wait_for(lambda: not jobs(project))
