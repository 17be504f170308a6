"""The keys of --config."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields

from expgrid.errors import UserError, suggest
from expgrid.grid.model import GridFile

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


@dataclass(frozen=True)
class Options:
    select: str | None = None
    site: str | None = None
    cpu: bool = False
    after: str | None = None

    @classmethod
    def parse(cls, config: Mapping[str, object]) -> Options:
        known = [option.name for option in fields(cls)]
        texts = {}
        for key, value in config.items():
            if key not in known:
                is_grid_key = key in GridFile.model_fields
                remedy = "set it in the grid file" if is_grid_key else suggest(key, known)
                raise UserError(f'--config: unknown key "{key}"; {remedy}')
            if value is None or value == "":
                raise UserError(f"--config {key}: has no value; give one or leave it out")
            texts[key] = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        if (cpu := _BOOLEANS.get(texts.pop("cpu", "false").lower())) is None:
            raise UserError(f'--config cpu: found "{config["cpu"]}"; write true or false')
        return cls(cpu=cpu, **texts)
