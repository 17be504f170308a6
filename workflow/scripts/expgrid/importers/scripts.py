"""A folder of batch scripts that resume from their own checkpoints, slice after slice."""

from __future__ import annotations

import glob
import re
import shlex
from typing import NamedTuple

from expgrid.errors import UserError, abridge
from expgrid.importers import run_script, sbatch
from expgrid.importers.draft import Draft, Request, Settings, distinct_names, shared
from expgrid.importers.sbatch import Directives
from expgrid.importers.sources import in_project, job_files

_COMMENT = (
    "A script is known by its checksum, so renaming one repeats nothing. After editing one, "
    "import again."
)


class _Job(NamedTuple):
    label: str
    script: str | list[str]
    """The last arguments of `run_script`."""
    directives: Directives


def convert(request: Request) -> Draft:
    warnings: list[str] = []
    scripts = _read(request, warnings)
    jobs = [job for checksum, directives in scripts for job in _jobs(checksum, directives)]
    named = dict(zip(distinct_names(job.label for job in jobs), jobs, strict=True))

    stage = _command(request, warnings) | request.limits(slices="5", time="3h")
    requests = {
        name: stage["resources"] | job.directives.resources(request.resources)
        for name, job in named.items()
    }
    # Doubled, so that a lone script's resources go into the stage too.
    stage["resources"] |= shared([*requests.values()] * 2)
    if request.finished_file and "{" not in request.finished_file and len(jobs) > 1:
        problem = "once one script has made it, all count as finished"
        warnings.append(f"--finished-file is one file: {problem}; put {{experiment}} in its path")
    directives = [script for _, script in scripts]
    stage |= _warning_signal(directives, warnings)
    warnings += _unused_options(directives)
    grid = {
        "params": {"finished": request.finished_text} if request.finished_text else {},
        "experiments": {name: {"params": {"script": job.script}} for name, job in named.items()},
        "overrides": _overrides(requests, stage["resources"]),
        "stages": {"train": stage},
    }
    return Draft(grid, _COMMENT, warnings)


def _read(request: Request, warnings: list[str]) -> list[tuple[str, Directives]]:
    scripts = []
    for path in job_files(request.source, ".sh", warnings)[: request.first]:
        if path.suffix.lower() != ".sh" or path.name.startswith("."):
            raise UserError(f"{path}: a script's name must be like job.sh; rename it")
        if (text := run_script.read_script(path)).strip():
            scripts.append((run_script.checksum(path, text), Directives.read(path, text)))
        else:
            warnings.append(f"{path}: is empty, and left out")
    if not scripts:
        raise UserError(f"{request.source}: has only empty scripts; write one")
    return scripts


def _jobs(checksum: str, directives: Directives) -> list[_Job]:
    stem = directives.path.stem
    array = [_Job(f"{stem}_{i}", [checksum, str(i)], directives) for i in directives.array()]
    return array or [_Job(stem, checksum, directives)]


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
        warnings.append(f"{warning[0]} will reach every process of a script, not only its shell")
        return {"signal": warning[0], "grace": f"{warning[1]}s"}
    return {}


def _unused_options(scripts: list[Directives]) -> list[str]:
    warnings = []
    if replaced := [o for o in sbatch.REPLACED if any(o in script.values for script in scripts)]:
        warnings.append(f"expgrid sets these itself: #SBATCH {abridge(replaced, len(replaced))}")
    for script in scripts:
        if (script.values.get("--time") or "").lower() in ("unlimited", "infinite", "-1", "0"):
            where = f"{script.path}:{script.lines['--time']}"
            warnings.append(f"{where}: slices need a time limit, so the default one is used")
        if "%" in (script.values.get("--array") or ""):
            where = f"{script.path}:{script.lines['--array']}"
            warnings.append(f"{where}: the array's % limit is left out; set the site's max_jobs")
    return warnings
