"""Where in the user's files a request was made, so that a refusal can point there."""

from __future__ import annotations

from expgrid.grid.load import Grid
from expgrid.grid.tasks import Task
from expgrid.sites.load import ChosenSite


def where_requested(site: ChosenSite, grid: Grid, task: Task, key: str) -> str:
    """The file, line and path of the setting that gives a task one of its resources."""
    stage = task.stage.name
    if key in site.settings(stage).resources.model_fields_set:
        return site.where(stage, "resources", key)
    location = task.stage.location("resources", key)
    for index in task.overrides():
        change = grid.file.overrides[index].resources.get(stage)
        if change and key in change.model_fields_set:
            location = ("overrides", index, "resources", stage, key)
    return grid.document.where(location)


def origins(site: ChosenSite, grid: Grid, task: Task, backend: str) -> dict[str, str]:
    """The same for each of a task's resources, and each of its back end's settings."""
    stage = task.stage.name
    settings, found = site.settings(stage), {}
    for name in ("per_gpu", backend):
        for key in section.model_fields_set if (section := getattr(settings, name, None)) else ():
            found[key] = site.where(stage, name, key)
    for key in task.resources().model_fields_set | settings.resources.model_fields_set:
        found[key] = where_requested(site, grid, task, key)
    if settings.pack:
        found["pack"] = site.where(stage, "pack")
    return found
