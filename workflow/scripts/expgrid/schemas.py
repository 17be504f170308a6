"""python -m expgrid.schemas FOLDER: write the JSON schemas that editors check the files with."""

from __future__ import annotations

import ast
import inspect
import json
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from pydantic import TypeAdapter

from expgrid.backends.registry import sections
from expgrid.grid.model import GridFile
from expgrid.sites.model import BackendSections, SiteFile
from expgrid.yamlfile.fields import Section


def schemas() -> dict[str, str]:
    texts, descriptions = {}, dict(_descriptions(Section, {}))
    for name, model in (("config", GridFile), ("sites", SiteFile)):
        schema = {
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            **TypeAdapter(model).json_schema(),
            "patternProperties": {r"^(x-|_|\.)": {"description": "Only holds YAML anchors."}},
        }
        for section in schema["$defs"].values():
            section["type"] = ["object", "null"]  # a section may be left empty
        for section in (schema, *schema["$defs"].values()):
            for key, rules in section.get("properties", {}).items():
                rules["description"] = descriptions[section["title"]][key]
        texts[f"{name}.schema.json"] = json.dumps(schema, indent=2) + "\n"
    return texts


def _descriptions(
    parent: type[Section], inherited: dict[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    for model in parent.__subclasses__():
        own = inherited | dict(_field_docstrings(model))
        yield model.__name__, own
        yield from _descriptions(model, own)


def _field_docstrings(model: type[Section]) -> Iterator[tuple[str, str]]:
    """Pydantic would read them at every start."""
    if model is BackendSections:  # it has no source
        yield from ((name, inspect.getdoc(section) or "") for name, section in sections().items())
        return
    (definition,) = ast.parse(inspect.getsource(model)).body
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(ast.Constant(str(text))):
                yield key, inspect.cleandoc(text)


if __name__ == "__main__":
    for file_name, text in schemas().items():
        Path(sys.argv[1], file_name).write_text(text)
