"""A folder with one flat JSON object a job, passed as Hydra overrides or as --key value."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from expgrid.errors import UserError, abridge
from expgrid.grid import hydra_folder
from expgrid.importers import json_values
from expgrid.importers.draft import Draft, Request, Settings, distinct_names, experiments
from expgrid.importers.sources import JSON, job_files, read_text

_ENTRIES = {
    "hydra": "python3 main.py hostname={host} gpu_id={gpu_ids}",
    "options": "python3 main.py",
}
_UNPASSABLE = re.compile(r"\\u0000|[\ud800-\udfff]")
_CONSTANTS = {"NaN": "nan", "Infinity": "inf", "-Infinity": "-inf"}


def convert(request: Request) -> Draft:
    warnings: list[str] = []
    style = request.style or "hydra"
    if style == "hydra" and not request.entry and int(request.resources.get("gpus", "1")) > 1:
        remedy = "pass --entry 'python3 main.py hostname={host} gpu_id=[{gpu_ids}]', or your own"
        raise UserError(f"--gpus: Hydra would refuse gpu_id=0,1; {remedy}")
    paths = job_files(request.source, JSON, warnings)[: request.first]
    names = distinct_names(path.stem for path in paths)
    jobs = {name: _read(path, style, warnings) for name, path in zip(names, paths, strict=True)}
    with_own_folder = [name for name, job in jobs.items() if any(map(hydra_folder.KEY.search, job))]

    # Both forms fill in the same words, so one odd job changes no other job's version.
    if all(json_values.fits_parameters(job, style) for job in jobs.values()):
        placeholder = "{args:hydra}" if style == "hydra" else "{args}"
    else:
        placeholder = "{arguments}"
        jobs = {name: {"arguments": json_values.words(job, style)} for name, job in jobs.items()}

    entry = (request.entry or _ENTRIES[style]).strip()
    stage: Settings = {"command": f"{entry} {placeholder}", **request.limits()}
    scripts = [word for word in entry.split() if word.endswith((".py", ".sh"))]
    if inputs := [script for script in scripts if os.path.isfile(script)]:
        stage = {"inputs": inputs, **stage}
    elif not request.entry:
        warnings.append("main.py is not in this folder; name your program with --entry")

    def draft(ending: str = "", *more_warnings: str) -> Draft:
        train = stage | {"command": stage["command"] + ending}
        grid = {**experiments(jobs), "stages": {"train": train}}
        return Draft(grid, warnings=[*warnings, *more_warnings])

    if style != "hydra" or hydra_folder.KEY.search(entry):
        return draft()
    return _with_hydra_folder(draft, hydra_folder.key_for(entry), with_own_folder, len(jobs))


def _with_hydra_folder(draft: Callable[..., Draft], key: str, own: list[str], jobs: int) -> Draft:
    """The last override wins, so ours is left out if some jobs have their `own`."""
    # Both have the same version.
    is_plain = re.fullmatch(r"[\w ./:+@%-]+", os.getcwd(), re.ASCII)
    ending = f" {key}={{dir}}" if is_plain else f" {key}={{dir:hydra}}"
    if own:
        shared = f"{hydra_folder.PROBLEM}; set {key} in every job, as in {abridge(own)}, or in none"
        replaced = f"{abridge(own)}: their {key} is overruled, since this command has results"
        as_typed = draft("", shared) if len(own) < jobs else draft()
        return replace(as_typed, earlier=draft(ending, replaced))
    kept = f"the command is kept as it was, since it has results, but {hydra_folder.PROBLEM}"
    remedy = f"adding{ending} mends that, and runs every job again"
    return replace(draft(ending), earlier=draft("", f"{kept}; {remedy}"))


def _read(path: Path, style: str, warnings: list[str]) -> Settings:
    text = read_text(path)

    def where(key: str, occurrence: int = 0) -> str:
        starts = [found.start() for found in re.finditer(rf'"{re.escape(key)}"\s*:', text)]
        line = text.count("\n", 0, starts[occurrence] if starts else 0) + 1
        return f"{path}:{line}"

    def without_repeats(pairs: list[tuple[str, Any]]) -> Settings:
        mapping: Settings = {}
        for key, value in pairs:
            if mapping.setdefault(key, value) != value:
                raise UserError(f'{where(key, -1)}: key "{key}" has a second value; keep one')
        return mapping

    try:
        data = json.loads(
            text,
            object_pairs_hook=without_repeats,
            parse_int=str,
            parse_float=str,
            parse_constant=_CONSTANTS.__getitem__,
        )
    except json.JSONDecodeError as error:
        line = min(error.lineno, text.rstrip().count("\n") + 1)
        problem = f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
        raise UserError(
            f"{path}:{line}: {problem}; finish the file, mend it or move it away"
        ) from None
    except RecursionError:
        raise UserError(f"{path}:1: nested too deeply; a job is one flat object") from None
    if not isinstance(data, dict):
        remedy = 'write it like {"lr": 0.1}, or move it away'
        raise UserError(f"{path}:1: a job is one JSON object, and this is not; {remedy}")

    job = {}
    for key, value in data.items():
        try:
            if _UNPASSABLE.search(json.dumps([key, value], ensure_ascii=False).replace(r"\\", "")):
                raise ValueError("has a character that no command can take; remove it")
            job[key] = json_values.parameter(value, style)
        except ValueError as error:
            raise UserError(f'{where(key)}: "{key}" {error}') from None
        if style == "hydra" and "${" in str(value):
            warnings.append(
                f'{where(key)}: "{key}" reaches Hydra as text; ${{...}} is not resolved'
            )
    return job
