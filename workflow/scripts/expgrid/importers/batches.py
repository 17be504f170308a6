"""A batches.py, whose runs go through prepareExperiment.sh, train.sh and evaluate.sh."""

from __future__ import annotations

import os
import runpy
import shlex
import sys
import traceback
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from expgrid.errors import UserError, abridge
from expgrid.grid.runs import join_name
from expgrid.importers import bin_folder
from expgrid.importers.draft import Draft, Request, Settings, experiments

_SCRIPTS = {"prepare": "prepareExperiment.sh", "train": "train.sh", "eval": "evaluate.sh"}
_KEYS = ("expName", "mode", "template", "arguments")
_COMMENT = (
    "A run's files live in results/. bin_folder moves them to bin/NAME while a script works on "
    "them, and leaves a link there afterwards."
)


def convert(request: Request) -> Draft:
    batches = _Batches(request.source)
    langs, replicas = batches.langs(), batches.replicas()
    jobs = dict(list(batches.experiments().items())[: request.first])
    names = [f"{name}.{lang}.{i}" for name in jobs for lang in langs for i in range(replicas)]
    stages = _stages(request, is_name_safe=all(join_name([name]) == name for name in names))

    warnings = []
    inputs = {stage: [script] for stage, script in _SCRIPTS.items() if os.path.isfile(script)}
    if missing := [script for stage, script in _SCRIPTS.items() if stage not in inputs]:
        warnings.append(f"not in this folder: {abridge(missing)}; import where the scripts are")
    if batches.are_paths([job["template"] for job in jobs.values()]):
        inputs.setdefault("prepare", []).append("{template}")
    else:
        warnings.append("the templates are not paths, so editing one will not rerun anything")
    for stage, paths in inputs.items():
        stages[stage] = {"inputs": paths, **stages[stage]}
    if taken := [f"bin/{name}" for name in names if bin_folder.is_foreign(Path("bin", name))]:
        remedy = (
            "such a run fails and leaves the folder alone, until you move it or exclude the run"
        )
        warnings.append(f"already there: {abridge(taken)}; {remedy}")
    if replicas > 1 and not request.seed_option:
        remedy = "to pass --seed 0, --seed 1 and so on, import with --seed-option seed"
        warnings.append(f"replicas get their seed only as $SEED; {remedy}")

    grid = {"axes": {"lang": langs}, "replicas": str(replicas), **experiments(jobs)}
    return Draft({**grid, "stages": stages}, _COMMENT, warnings)


def _stages(request: Request, *, is_name_safe: bool) -> dict[str, Settings]:
    name = "{run}" if is_name_safe else "{experiment}.{lang}.{replica}"
    seed = ""
    if option := request.seed_option:
        seed = f" {shlex.quote(option if option.startswith('-') else f'--{option}')} {{seed}}"

    def command(action: str, script: str) -> str:
        return f"{{python}} -m {bin_folder.__name__} bin/{name} {{dir}} {action} \\\n  ./{script}\n"

    limits = request.limits(time="92h")
    return {
        "prepare": {
            "local": True,
            "command": command("create", f"prepareExperiment.sh {{lang}} {{template}} {name}"),
        },
        "train": {
            "env": {"SEED": "{seed}"},
            "command": command(
                "copy {prepare}", f"train.sh {{mode}} bin/{name} {{arguments:raw}}{seed} --silent"
            ),
            **limits,
        },
        "eval": {
            "command": command("use {train}", f"evaluate.sh {{mode}} bin/{name} --silent"),
            "resources": limits["resources"],
        },
    }


class _Batches:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._lines = path.read_text(errors="replace").splitlines()
        self._variables = _execute(path)

    def langs(self) -> list[str]:
        langs = self._list("langs", "['fr', 'es']")
        for index, lang in enumerate(langs):
            self._require_name(lang, "langs")
            if lang in langs[:index]:
                raise self._error("langs", f'langs lists "{lang}" twice; keep one')
        return langs

    def replicas(self) -> int:
        replicas = self._variables.get("nbReplicas")
        if type(replicas) is not int or replicas < 1:
            raise self._error(
                "nbReplicas", "nbReplicas must be a whole number; set it to 1 or more"
            )
        return replicas

    def experiments(self) -> dict[str, Settings]:
        jobs: dict[str, Settings] = {}
        for index, entry in enumerate(self._list("templatesExperiments", "[{'expName': ...}]")):
            label = f"templatesExperiments[{index}]"
            if not isinstance(entry, dict):
                problem = f"{label} is not a dict; give it the keys {', '.join(_KEYS)}"
                raise self._error("templatesExperiments", problem)
            mention = _quoted(entry.get("expName"))
            for key in _KEYS:
                if not isinstance(entry.get(key), str | os.PathLike):
                    raise self._error(mention, f"{label} has no text under '{key}'; add it")
            self._require_name(name := entry["expName"], label)
            if name in jobs:
                raise self._error(mention, f'{label} is the second one named "{name}"; rename it')
            jobs[name] = {key: os.fspath(entry[key]).strip() for key in _KEYS[1:]}
            if "\n" in jobs[name]["arguments"].replace("\\\n", ""):
                problem = "has a line break in 'arguments', which would end the command"
                raise self._error(mention, f"{label} {problem}; write one line")
        return jobs

    def are_paths(self, templates: list[str]) -> bool:
        missing = [template for template in templates if not os.path.exists(template)]
        if 0 < len(missing) < len(templates):
            problem = f'the template "{missing[0]}" is not there; create it, or mend the path'
            raise self._error(_quoted(missing[0]), problem)
        return not missing

    def _list(self, variable: str, example: str) -> list[Any]:
        value = self._variables.get(variable)
        if not (isinstance(value, list | tuple) and value):
            problem = f"{variable} must be a list with something in it; set it like {example}"
            raise self._error(variable, problem)
        return list(value)

    def _require_name(self, name: object, label: str) -> None:
        if not (isinstance(name, str) and name) or "/" in name:
            problem = f"{label}: {name!r} cannot be part of a folder's name; use text with no /"
            raise self._error(_quoted(name), problem)

    def _error(self, mention: str, problem: str) -> UserError:
        """Values have no lines of their own, so point at the last line that mentions one."""
        lines = (line.replace('"', "'").partition("#")[0] for line in self._lines)
        found = [number for number, line in enumerate(lines, 1) if mention in line]
        return UserError(f"{self._path}:{max(found, default=1)}: {problem}")


def _quoted(value: object) -> str:
    return f"'{value}'"


def _execute(path: Path) -> dict[str, Any]:
    try:
        with _as_a_guest(path):
            return runpy.run_path(str(path), run_name="batches")
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        problem = str(error)
        if isinstance(error, SyntaxError) and not lines:
            lines, problem = [error.lineno], error.msg
        where = f"{path}:{(lines and lines[-1]) or 1}"
        raise UserError(f"{where}: {type(error).__name__}: {problem}; mend the file") from None


@contextmanager
def _as_a_guest(path: Path) -> Iterator[None]:
    """It may import its neighbours, and nothing that it prints can end up in the grid."""
    before, stdout = (sys.argv, sys.path, sys.dont_write_bytecode), os.dup(1)
    sys.argv, sys.path = [str(path)], [str(path.absolute().parent), *sys.path]
    sys.dont_write_bytecode = True
    os.dup2(2, 1)
    try:
        with chdir("."), redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(stdout, 1)
        os.close(stdout)
        sys.argv, sys.path, sys.dont_write_bytecode = before
