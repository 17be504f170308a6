"""Which grid a workflow runs: that of the command line, or that of a `module`'s `config:`."""

from __future__ import annotations

import os
from collections.abc import Mapping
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
    if not (has_grid := bool(grid)) and workflow.config_settings.configfiles:
        warnings.append(f"--configfile does not reach the module {module}, which has no config:")
    for key in [key for key in grid if key in parents_config and key not in GridFile.model_fields]:
        del grid[key]  # as in `config: config`, beside the grid
        for meant in get_close_matches(str(key), [*GridFile.model_fields, *_OPTIONS], 1, 0.85):
            warnings.append(f'module {module} ignores the key "{key}"; did you mean "{meant}"?')
    source = _source_of(grid, module, workflow, warnings) if has_grid else Source.find(None)
    project = Project(source, Options.parse({k: v for k, v in options.items() if v is not None}))
    project.warnings += warnings
    return project


def _source_of(grid: Mapping[str, Any], module: str, workflow: Any, warnings: list[str]) -> Source:
    files: dict[Source, Document] = {}
    for path in reversed(workflow.configfiles):  # the last one wins
        earlier = Path(workflow.workdir_init, path)  # a `workdir:` may have come since
        source = Source.find(path if os.path.exists(path) else earlier)
        try:
            files[source] = source.read()
        except UserError as error:  # it is the parent's, and may be in a style that we refuse
            warnings.append(f"values such as no or 1.10 may have changed, because of {error}")
    document = as_document(grid, f"config of module {module}", list(files.values()))
    for source, read in files.items():
        if read.data == document.data:
            return source
    axes = document.data.get("axes")
    for name, values in axes.items() if isinstance(axes, dict) else ():
        listed = values if isinstance(values, list) else []
        if all(any(isinstance(value, kind) for value in listed) for kind in (str, bool)):
            problem = "a YAML reader has turned no, yes, on or off into a boolean; put it in quotes"
            raise document.error(("axes", name), problem)
    results = Source(Path.cwd(), Path()).results(str(document.data.get("results") or "") or None)
    # Each --configfile makes another grid, whose results `gc` must keep.
    given = (os.path.relpath(Path(p).with_suffix("")) for p in workflow.config_settings.configfiles)
    name = "+".join([module, *given]).replace(os.sep, "_")
    return Source(Path.cwd(), Path(Store(results).module_grids, f"{name}.yaml"), document)
