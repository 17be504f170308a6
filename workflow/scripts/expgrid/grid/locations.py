"""Where a project keeps its grid, its site file and its results."""

from __future__ import annotations

import os
from pathlib import Path

from expgrid.yamlfile.document import Document
from expgrid.yamlfile.fields import Section, Text
from expgrid.yamlfile.validate import validate

LOCATIONS_FILE = "workflow/expgrid-paths.yaml"
DEFAULT_GRID = "config/config.yaml"
SITE_FILE = "config/sites.yaml"
SPARE_SITE_FILE = "workflow/sites.yaml"
"""For a project whose config/ is not ours."""


class Locations(Section):
    """Paths from the project's root. Most projects have no such file, and these defaults."""

    grid: Text = DEFAULT_GRID
    sites: Text | None = None
    results: Text = "results"
    """For the grids that name no folder themselves."""

    @classmethod
    def of(cls, project: Path) -> Locations:
        if not os.path.lexists(path := project / LOCATIONS_FILE):
            return cls.model_construct()
        return validate(Document.read(path, LOCATIONS_FILE), cls)

    def site_file(self, project: Path) -> str:
        present = (name for name in (SITE_FILE, SPARE_SITE_FILE) if (project / name).exists())
        return self.sites or next(present, SITE_FILE)


def enclosing_project(folder: Path) -> Path | None:
    for parent in folder.parents:
        has_grid = any(os.path.exists(parent / name) for name in (LOCATIONS_FILE, DEFAULT_GRID))
        if has_grid and os.path.exists(parent / "workflow/Snakefile"):
            return parent
    return None
