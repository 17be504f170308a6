"""A stage as the file declares it: under `stages`, with one experiment's changes over that."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from expgrid.grid.model import Resources, Stage, StageChange
from expgrid.yamlfile.document import Location


@dataclass(frozen=True)
class Declaration:
    stage: str
    experiment: str | None = None
    """Set if it holds for that experiment alone."""
    change: StageChange = field(default_factory=StageChange.model_construct)

    def settings(self, common: Stage) -> Stage:
        change = self.change
        merged: dict[str, Any] = {
            "params": common.params | change.params,
            "env": common.env | change.env,
            "resources": overlay(common.resources, change.resources),
        }
        keys = change.model_fields_set - {"skip"}
        return common.model_copy(update={k: merged.get(k, getattr(change, k)) for k in keys})

    def location(self, *keys: str | int) -> Location:
        """Of the setting that counts."""
        if self.experiment is not None and self._changes(*keys):
            return "experiments", self.experiment, "stages", self.stage, *keys
        return "stages", self.stage, *keys

    def _changes(self, *keys: str | int) -> bool:
        match keys:
            case ("params" | "env" as key, name):
                return name in getattr(self.change, key)
            case ("resources", name):
                return name in self.change.resources.model_fields_set
            case (key, *_):
                return key in self.change.model_fields_set
        return bool(self.change.model_fields_set)


def overlay(base: Resources, change: Resources) -> Resources:
    return base.model_copy(update={key: getattr(change, key) for key in change.model_fields_set})
