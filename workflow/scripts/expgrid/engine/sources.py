"""Which grid a workflow runs: that of the command line, or that of a `module`'s `config:`."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from expgrid.engine import internals
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.grid.model import GridFile
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.store.folder import Store
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.parsed import as_document

_OPTIONS = [option.name for option in fields(Options)]


def open_project(workflow: Any) -> Project:
    module, parents_config = internals.enclosing_module(workflow)
    if module is not None:
        return _of_module(workflow, module, parents_config)
    # Snakemake's own reading of the file has turned `no` into False, so it is read again.
    configfiles = workflow.config_settings.configfiles
    if len(configfiles) > 1:
        raise UserError("--configfile: a grid is one file; name only one")
    options = Options.parse(workflow.config_settings.config)
    return Project(Source.find(configfiles[0] if configfiles else None), options)


def _of_module(workflow: Any, module: str, parents_config: Mapping[str, Any]) -> Project:
    """It sees only what its `config:` passes on. With no grid there, it runs the default one."""
    grid, warnings = dict(workflow.config), []
    options = {key: grid.pop(key) for key in _OPTIONS if key in grid}
    for key in _OPTIONS:
        if key in workflow.config_settings.config and key not in options:
            warnings.append(f"--config {key} does not reach the module {module}; its config: can")
    has_grid = bool(grid)
    for key in [key for key in grid if key in parents_config and key not in GridFile.model_fields]:
        del grid[key]  # as in `config: config`, beside the grid
        for meant in get_close_matches(str(key), [*GridFile.model_fields, *_OPTIONS], 1, 0.85):
            warnings.append(f'module {module} ignores the key "{key}"; did you mean "{meant}"?')
    source = _source_of(grid, module, workflow.configfiles) if has_grid else Source.find(None)
    project = Project(source, Options.parse({k: v for k, v in options.items() if v is not None}))
    project.warnings += warnings
    return project


def _source_of(grid: Mapping[str, Any], module: str, configfiles: list[Any]) -> Source:
    files: dict[Source, Document] = {}
    for source in map(Source.find, reversed(configfiles)):  # the last one wins
        with suppress(UserError):  # it is the parent's, and may be in a style that we do not read
            files[source] = source.read()
    document = as_document(grid, f"config of module {module}", list(files.values()))
    for source, read in files.items():
        if read.data == document.data:
            return source
    axes = document.data.get("axes")
    for name, values in axes.items() if isinstance(axes, dict) else ():
        if isinstance(values, list) and {type(value) for value in values} >= {str, bool}:
            problem = "a YAML reader has turned no, yes, on or off into a boolean; put it in quotes"
            raise document.error(("axes", name), problem)
    results = Source(Path.cwd(), Path()).results(str(document.data.get("results") or "results"))
    return Source(Path.cwd(), Path(Store(results).private, "modules", f"{module}.yaml"), document)
