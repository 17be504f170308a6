"""The commands that `scheduler:` stands for. PBS's and LSF's follow their manuals, untried."""

from __future__ import annotations

from typing import Any

PRESETS: dict[str, dict[str, Any]] = {
    "gridengine": {
        "submit": "qsub -terse -S /bin/bash -N {name} -j y -o {log} {options} {script}",
        "status": "qstat -xml",  # its table cuts names short
        "cancel": "qdel {ids}",
        "requests": {
            "gpus": "-l gpu={gpus}",
            "cpus": "-pe smp {cpus}",
            # Not h_vmem, which limits the address space: CUDA reserves far more than it uses.
            "mem": "-l mem_free={mem_per_cpu}M",
            "time": "-l h_rt={time}",
        },
    },
    "pbs": {
        "submit": "qsub -S /bin/bash -N {name} -j oe -o {log} {options} {script}",
        "status": 'qselect -u "$(id -un)" | xargs -r qstat -f -w',  # its table cuts names short
        "cancel": "qdel {ids}",
        "requests": {
            "gpus": "-l ngpus={gpus}",
            "cpus": "-l ncpus={cpus}",
            "mem": "-l mem={mem}mb",
            "time": "-l walltime={time}",
        },
    },
    "lsf": {
        "submit": "bsub -J {name} -o {log} {options} < {script}",
        "status": "bjobs -noheader -o 'jobid stat job_name'",
        "cancel": "bkill {ids}",
        "requests": {
            "gpus": "-gpu num={gpus}:j_exclusive=yes",
            "cpus": "-n {cpus} -R 'span[hosts=1]'",
            "mem": "-R 'rusage[mem={mem}MB]' -M {mem}MB",
            "time": "-W {minutes}",
        },
    },
}
