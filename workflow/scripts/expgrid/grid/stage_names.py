"""The names that a stage's placeholders can use, and those that no axis or stage may take."""

from __future__ import annotations

from expgrid.errors import suggest
from expgrid.grid.model import GridFile
from expgrid.grid.runs import parameter_names
from expgrid.yamlfile.document import Document, Location

COORDINATES = ("experiment", "variant", "replica")
# Known only once a task has a folder and a host, so never part of its version.
PLACES = ("dir", "python", "host", "gpu_ids")
PREVIOUS = "previous"
# Places too, unless the grid has an axis, a stage or a parameter of that name.
YIELDING_PLACES = ("id", "port", "nodes", "node_rank", "master_addr", PREVIOUS)
BUILT_IN = (*COORDINATES, *PLACES, "run", "args", "copy", "params")
_TAKEN_STAGE_NAMES = ("store", "tables", "all", "seed", *BUILT_IN)


class StageNames:
    def __init__(self, file: GridFile, document: Document) -> None:
        self.file, self.document = file, document
        self._refuse_taken_names()
        self._refuse_unknown_stages()
        private = {key for stage in file.stages.values() for key in stage.params}
        overridden = {key for override in file.overrides for key in override.params}
        shared = parameter_names(file) | (overridden - private)
        self.params = {name: shared.union(stage.params) for name, stage in file.stages.items()}
        """Those that a stage sees in any experiment."""
        for experiment in file.experiments.values():
            for name, change in experiment.stages.items():
                self.params[name].update(change.params)

    def _refuse_taken_names(self) -> None:
        file, document = self.file, self.document
        for axis in file.axes:
            if axis in BUILT_IN or axis in file.stages:
                problem = f"{{{axis}}} already has a meaning; give the axis another name"
                raise document.error(("axes", axis), problem)
        folders: dict[str, str] = {}
        for name in file.stages:
            if name.lower() in _TAKEN_STAGE_NAMES:
                problem = f'the name "{name}" is reserved; give the stage another one'
                raise document.error(("stages", name), problem)
            if (twin := folders.setdefault(name.lower(), name)) != name:
                problem = f'differs from "{twin}" only in letter case; rename one'
                raise document.error(("stages", name), problem)

    def _refuse_unknown_stages(self) -> None:
        file = self.file
        named: dict[Location, str] = {}
        for index, override in enumerate(file.overrides):
            named |= {("overrides", index, "resources", name): name for name in override.resources}
        for experiment, own in file.experiments.items():
            named |= {("experiments", experiment, "stages", name): name for name in own.stages}
        for location, name in named.items():
            if name not in file.stages:
                raise self.document.error(location, f"unknown stage; {suggest(name, file.stages)}")
