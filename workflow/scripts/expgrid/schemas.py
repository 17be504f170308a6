"""python -m expgrid.schemas FOLDER: write the JSON schemas that editors check the files with."""

from __future__ import annotations

import json
import sys
from pathlib import Path

from pydantic import TypeAdapter

from expgrid.grid.model import GridFile
from expgrid.sites.model import SiteFile


def schemas() -> dict[str, str]:
    texts = {}
    for name, model in (("config", GridFile), ("sites", SiteFile)):
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **TypeAdapter(model).json_schema(),
            "patternProperties": {r"^(x-|_|\.)": {"description": "Only holds YAML anchors."}},
        }
        for section in schema["$defs"].values():
            section["type"] = ["object", "null"]  # a section may be left empty
        texts[f"{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return texts


if __name__ == "__main__":
    for file_name, text in schemas().items():
        Path(sys.argv[1], file_name).write_text(text)
