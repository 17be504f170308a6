"""A folder of batch scripts that resume from their own checkpoints, slice after slice."""

from __future__ import annotations

import glob
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from expgrid.errors import UserError
from expgrid.grid import hydra_folder
from expgrid.importers import hydra_calls, run_script, shell_text
from expgrid.importers.draft import Draft, Request, Settings, distinct_names, shared
from expgrid.importers.sbatch import Directives
from expgrid.importers.script_differences import differences
from expgrid.importers.script_resources import ScriptResources
from expgrid.importers.sources import SCRIPTS, in_project, job_files, may_be_script

_COMMENT = (
    "A script is known by its checksum, so renaming one repeats nothing. After editing one, "
    "import again."
)


class _Job(NamedTuple):
    label: str
    script: str | list[str]
    """The last arguments of `run_script`."""
    resources: Settings


def convert(request: Request) -> Draft:
    warnings: list[str] = []
    scripts = _read(request, warnings)
    asked = [ScriptResources(script, request.resources) for script in scripts]
    jobs = [job for each in asked for job in _jobs(each)]
    named = dict(zip(distinct_names(job.label for job in jobs), jobs, strict=True))

    stage = _command(request, warnings) | request.limits(slices="5", time="3h")
    warnings += differences(asked, request, stage)
    requests = {name: stage["resources"] | job.resources for name, job in named.items()}
    # Doubled, so that a lone script's resources go into the stage too.
    stage["resources"] |= shared([*requests.values()] * 2)
    if request.finished_file and "{" not in request.finished_file and len(jobs) > 1:
        problem = "once one script has made it, all count as finished"
        warnings.append(f"--finished-file is one file: {problem}; put {{experiment}} in its path")
    stage |= _warning_signal(scripts, warnings)
    warnings += [warning for script in scripts for warning in _pitfalls(script)]
    grid = {
        "params": {"finished": request.finished_text} if request.finished_text else {},
        "experiments": {name: {"params": {"script": job.script}} for name, job in named.items()},
        "overrides": _overrides(requests, stage["resources"]),
        "stages": {"train": stage},
    }
    return Draft(grid, _COMMENT, warnings)


def _read(request: Request, warnings: list[str]) -> list[Directives]:
    scripts = []
    for path in job_files(request.source, SCRIPTS, warnings)[: request.first]:
        if path.name.startswith(".") or not may_be_script(path):
            raise UserError(f"{path}: a script's name must be like job.sh; rename it")
        if (text := run_script.read_script(path)).strip():
            scripts.append(Directives.read(path, text))
        else:
            warnings.append(f"{path}: is empty, and left out")
    if not scripts:
        raise UserError(f"{request.source}: has only empty scripts; write one")
    return scripts


def _jobs(asked: ScriptResources) -> list[_Job]:
    script = asked.script
    stem, checksum = script.path.stem, run_script.checksum(script.path, script.text)
    array = [_Job(f"{stem}_{i}", [checksum, str(i)], asked.values) for i in script.array()]
    return array or [_Job(stem, checksum, asked.values)]


def _command(request: Request, warnings: list[str]) -> Settings:
    folder = request.source if request.source.is_dir() else request.source.parent
    place = shlex.quote(in_project(folder))
    command = f"{{python}} -m {run_script.__name__} {{dir}} {place} {{script}}"
    tests = []
    if request.finished_file:
        tests.append(f"[ -e {_shell_path(request.finished_file)} ]")
    if request.finished_text:
        tests.append("grep -qF -e {finished} {dir}/../stdout.log {dir}/../stderr.log")
    if tests:
        check = f"if {' && '.join(tests)}; then\n  touch {{dir}}/finished\nfi"
        return {"command": f"{command}\n{check}\n", "outputs": ["finished"]}
    if request.slices != "1":
        remedy = "import with --finished-file or --finished-text"
        warnings.append(f"exit 0 counts as finished; if scripts also quit early that way, {remedy}")
    return {"command": command}


def _shell_path(path: str) -> str:
    """Quoted, but for a ~ or a variable such as $SCRATCH at its start."""
    if start := re.fullmatch(r"(?:~|\$(\w+)|\$\{(\w+)\})(/.*)", path, re.ASCII | re.DOTALL):
        return f'"${start[1] or start[2] or "HOME"}"{shlex.quote(start[3])}'
    return shlex.quote(path)


def _overrides(requests: dict[str, Settings], usual: Settings) -> list[Settings]:
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, resources in requests.items():
        if own := tuple(item for item in resources.items() if item not in usual.items()):
            groups.setdefault(own, []).append(glob.escape(name))
    return [
        {"when": {"experiment": names}, "resources": {"train": dict(own)}}
        for own, names in groups.items()
    ]


def _warning_signal(scripts: list[Directives], warnings: list[str]) -> Settings:
    """A stage has one warning, so the scripts must agree on it."""
    asked = {script.warning() for script in scripts}
    if len(asked) > 1:
        remedy = "all get TERM; import those that need another from a folder of their own"
        warnings.append(f"the scripts differ in #SBATCH --signal, so {remedy}")
    elif warning := asked.pop():
        warnings.append(
            f"{warning[0]} will reach both a script's shell and the programs that it runs"
        )
        return {"signal": warning[0], "grace": f"{warning[1]}s"}
    return {}


def _pitfalls(script: Directives) -> Iterator[str]:
    if not re.search(r"sh\b", " ".join(script.interpreter())):
        return
    for line, problem in shell_text.pitfalls(script.text):
        yield f"{script.path}:{line + 1}: {problem}"
    for call in hydra_calls.calls(script.text):
        line = script.text.count("\n", 0, call.position)
        yield f"{script.path}:{line + 1}: {hydra_folder.PROBLEM}; add {call.override}"
    if remedy := hydra_calls.remedy_for(hydra_calls.with_folders(script.text)):
        yield f"{script.path}: {hydra_folder.PROBLEM}; {remedy}"
