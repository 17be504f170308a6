"""Say what an import has assumed of its scripts, and where they will not run as under sbatch."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from expgrid.errors import abridge
from expgrid.importers import sbatch
from expgrid.importers.draft import Request, Settings
from expgrid.importers.sbatch import Directives
from expgrid.importers.script_resources import REPLACED, ScriptResources
from expgrid.importers.script_variables import unset_off_slurm
from expgrid.importers.shell_text import syntax
from expgrid.sbatch_options import MEMORY

_OTHER_SCHEDULER = re.compile(r"#(PBS|BSUB|OAR|\$)\s+-")
_ANY_DIRECTIVE = re.compile(rf"^[ \t]*{sbatch.DIRECTIVE.pattern}", re.MULTILINE)


def differences(scripts: list[ScriptResources], request: Request, stage: Settings) -> list[str]:
    """Each once, after the scripts that it concerns."""
    concerned = defaultdict(list)
    for asked in scripts:
        for text in (*_assumptions(asked, request, stage), *_changes(asked)):
            concerned[text].append(str(asked.script.path))
    warnings = [f"{abridge(paths)}: {text}" for text, paths in concerned.items()]
    if not request.slices:
        warnings.append(
            f"a script that reaches its time limit starts again, {stage['slices']} times in all; "
            "if yours cannot resume, pass --slices 1"
        )
    if replaced := [o for o in REPLACED if any(o in asked.script.values for asked in scripts)]:
        warnings.append(f"expgrid sets these itself: #SBATCH {', '.join(replaced)}")
    return [*warnings, *(line for asked in scripts for line in _left_out(asked.script))]


def _assumptions(asked: ScriptResources, request: Request, stage: Settings) -> Iterator[str]:
    if "gpus" not in request.resources:
        if not asked.script.values:
            yield "no #SBATCH lines, so 1 GPU is assumed; for another number, pass --gpus"
        elif not asked.gpus:
            yield "no #SBATCH line asks for a GPU, so none is given or visible; else pass --gpus"
    if "time" not in asked.values:
        yield f"no time limit, so {stage['resources']['time']} is assumed; for another, pass --time"
    options = {"cpus": ("--cpus-per-gpu",), "mem": MEMORY}
    unset = [k for k in options if k not in asked.values and not asked.raw.keys() & options[k]]
    if asked.gpus and unset:
        flags = " and ".join(f"--{key}" for key in unset)
        yield f"the site's per_gpu, if it has one, sets {' and '.join(unset)}; else pass {flags}"


def _changes(asked: ScriptResources) -> Iterator[str]:
    values = asked.script.values
    for option in MEMORY[1:]:
        if option in values and option not in asked.raw and "mem" in asked.values:
            yield f"{option} becomes mem, a total, so Slurm sets only $SLURM_MEM_PER_NODE"
    may_spread = asked.gpus > 1 and not values.keys() & {"--nodes", "--ntasks"}
    if may_spread and "--gpus" in values and "--gpus" not in asked.raw:
        yield "all of --gpus will be on one node; to spread them, add #SBATCH --nodes"
    if "ALL" not in asked.script.exports():
        yield "despite --export, the script and its steps get all of your shell's variables"
    if "--array" in values and "SLURM_ARRAY_JOB_ID" in asked.script.text:
        yield "$SLURM_ARRAY_JOB_ID is one number for the whole array, but names no Slurm job"
    if unset := ", ".join(f"${name}" for name in unset_off_slurm(asked.script)):
        problem = f"off Slurm nothing sets {unset}, and runs would share a path made from that"
        yield f"{problem}; for a folder of the job's own, use $EXPGRID_DIR"


def _left_out(script: Directives) -> Iterator[str]:
    if "%" in (script.values.get("--array") or ""):
        yield f"{script.where('--array')}: the array's % limit is left out; set the site's max_jobs"
    if "singleton" in (script.values.get("--dependency") or ""):
        problem = "each job gets a name of its own, so singleton holds none back"
        yield f"{script.where('--dependency')}: {problem}; set the site's max_jobs"
    if "gpu" in (script.values.get("--tres-per-task") or ""):
        problem = "expgrid does not count these GPUs, and hides them"
        yield f"{script.where('--tres-per-task')}: {problem}; write --gpus-per-task"
    header = sbatch.header(script.text)
    for found in _ANY_DIRECTIVE.finditer(syntax(script.text, keep=("comment",))):
        number = script.text.count("\n", 0, found.start()) + 1
        if number > len(header) or not found[0].startswith("#"):
            problem = "is left out, as by sbatch, since it is indented or follows a command"
            yield f"{script.path}:{number}: this #SBATCH line {problem}; move it to the top"
    for number, line in enumerate(header, 1):
        if other := _OTHER_SCHEDULER.match(line):
            remedy = "pass --gpus, --cpus, --mem and --time"
            yield f"{script.path}:{number}: #{other[1]} lines are not read; {remedy}"
            break
