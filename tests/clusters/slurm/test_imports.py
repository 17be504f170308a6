"""Each script is run by plain sbatch and then as an import, and must be given the same."""

import re

import pytest

from clusters.slurm.lab import jobs, slurm
from harness import wait_for

pytestmark = pytest.mark.alone

DIRECTIVES = {
    "cpu_job": "--time=5",
    "one_rank": "-N1 -n1 -c3 --mem=2G",
    "ranks": "--ntasks-per-node=4 --cpus-per-task=2 --mem-per-cpu=1G",
    "nodes": "--nodes=2",
    "ranks_on_nodes": "-N 2 --tasks-per-node 2 --gres=gpu:2 --mem=1G",
    "ranks_that_fit": "--ntasks=3",
    "ranks_that_spread": "--ntasks=3 -c 14",
    "most_ranks_a_node": "--ntasks=4 --ntasks-per-node=2",
    "named_nodes": "-w n[1-2]",
    "gpus": "--gpus=v100:2 --cpus-per-gpu=2",
    "gpus_by_node": "--nodes=2 --gpus-per-node=1",
    "gpus_by_rank": "-N1 --ntasks=2 --gpus-per-task=1 --mem-per-gpu=1G",
    "gpus_that_spread": "--gpus=8",
    "exports": "--export=ALL,MODEL=large,SIZE=7 -J fit",
    "array": "--array=1-3:2 -c2 --mem-per-cpu=1G",
}
VARIABLES = [
    *("MODEL", "SIZE", "SLURM_JOB_NAME", "SLURM_SUBMIT_DIR", "SLURM_JOB_NUM_NODES", "SLURM_NTASKS"),
    *("SLURM_NPROCS", "SLURM_NTASKS_PER_NODE", "SLURM_PROCID", "SLURM_LOCALID"),
    *("SLURM_CPUS_PER_TASK", "SLURM_CPUS_PER_GPU", "SLURM_GPUS", "SLURM_GPUS_PER_NODE"),
    *("SLURM_GPUS_PER_TASK", "SLURM_MEM_PER_NODE", "SLURM_MEM_PER_CPU", "SLURM_MEM_PER_GPU"),
    *(f"SLURM_ARRAY_TASK_{key}" for key in ("ID", "COUNT", "MIN", "MAX", "STEP")),
]
# Which nodes and cards a job gets depends on the others, so only their numbers are compared.
PROBE = f"""
{{
  echo "job=$SLURM_JOB_ID"
  echo "is_array=${{SLURM_ARRAY_JOB_ID:+yes}}"
  echo "sees_gpus=${{CUDA_VISIBLE_DEVICES//[0-9]/G}}"
  {"; ".join(f'echo "{name}=${{{name}-unset}}"' for name in VARIABLES)}
  srun bash -c 'echo "$SLURM_PROCID ${{CUDA_VISIBLE_DEVICES//[0-9]/G}}"' | sort | xargs echo ranks=
}} > "$SEEN/NAME$SLURM_ARRAY_TASK_ID"
"""


def observed(project, folder):
    """By script: what it saw, and what Slurm says that its job had.

    The nodes have different models of GPU, and a job that names none goes wherever the others have
    left room. So of the models, it is those that were asked for that must agree.
    """
    columns = "JobID:20,tres-alloc:200,tres-per-job:50,tres-per-node:50,tres-per-task:50"
    rows = slurm("squeue", "-h", "--states=all", "-O", columns).splitlines()
    by_job, found = {job: rest for job, *rest in map(str.split, rows)}, {}
    for path in (project.root / folder).iterdir():
        seen = dict(line.split("=", 1) for line in path.read_text().splitlines())
        granted, *asked = by_job[seen.pop("job")]
        seen["has"] = re.sub(r",gres/gpu:\w+=\d+", "", granted)
        seen["models"] = set(re.findall(r"gpu:([a-z]\w*)", " ".join(asked)))
        found[path.name] = seen
    return found


def test_an_imported_script_gets_what_plain_sbatch_gives_it(project):
    for name, options in DIRECTIVES.items():
        probe = PROBE.replace("/NAME", f"/{name}")
        project.write(f"todo/{name}.slurm", f"#!/bin/bash\n#SBATCH {options}\n{probe}")
    for folder in ("plain", "imported"):
        (project.root / folder).mkdir()

    project.env |= {"SEEN": "plain", "MODEL": "small"}
    project.run("sh", "-ec", 'for script in todo/*; do sbatch "$script"; done')
    wait_for(lambda: not jobs(project, "pending,running,completing"))
    plain = observed(project, "plain")
    assert len(plain) == len(DIRECTIVES) + 1
    assert all(seen["ranks"] for seen in plain.values())
    assert plain["ranks_on_nodes"]["ranks"] == " 0 G,G 1 G,G 2 G,G 3 G,G"
    assert plain["ranks"]["has"].startswith("cpu=8,mem=8G,node=1")
    assert plain["gpus_by_rank"]["has"].endswith("gres/gpu=2")
    assert (plain["gpus"]["models"], plain["gpus_by_rank"]["models"]) == ({"v100"}, set())

    project.env["SEEN"] = "imported"
    project.write("config/config.yaml", project.expgrid("import", "todo").out)
    project.snakemake()
    imported = observed(project, "imported")
    assert imported.keys() == plain.keys()
    differences = {
        (name, key): (value, imported[name][key])
        for name, seen in plain.items()
        for key, value in seen.items()
        if value != imported[name][key]
    }
    assert differences == {}
