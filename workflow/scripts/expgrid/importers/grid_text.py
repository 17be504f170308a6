"""Write a draft as a grid file, and prove with the real loader that it is one."""

from __future__ import annotations

import re
import sys
import textwrap
from pathlib import Path
from typing import Any

import yaml

from expgrid.errors import UserError, abridge
from expgrid.grid.load import Grid, Source
from expgrid.importers.draft import Draft
from expgrid.store.folder import Store
from expgrid.yamlfile.document import Document
from expgrid.yamlfile.scalars import PYTHON_WORDS

_WIDTH = 100
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def serialize(self, node: Any) -> None:
        node.flow_style = False  # no braces around the top level
        super().serialize(node)

    def text(self, text: str) -> yaml.Node:
        if _NUMBER.fullmatch(text):  # needs no quotes: the loader keeps numbers as typed
            tag = self.resolve(yaml.ScalarNode, text, (True, False))  # type: ignore[no-untyped-call]
            return self.represent_scalar(tag, text)
        style = "|" if "\n" in text else "'" if text in PYTHON_WORDS else None
        # YAML would fold the rarer line breaks, and end the document after a last blank line.
        if re.search(r"[\x85\u2028\u2029]|(?:\A|\n)\n\Z", text):
            style = '"'
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def items(self, items: list[Any]) -> yaml.Node:
        is_flat = not any(isinstance(item, dict) for item in items)
        return self.represent_sequence("tag:yaml.org,2002:seq", items, is_flat and _fits(items))

    def pairs(self, pairs: dict[str, Any]) -> yaml.Node:
        is_leaf = not any(isinstance(value, dict) for value in pairs.values())
        is_inline = (is_leaf or [*pairs] == ["params"]) and _fits(pairs)
        return self.represent_mapping("tag:yaml.org,2002:map", pairs, is_inline)


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(list, _Dumper.items)
_Dumper.add_representer(dict, _Dumper.pairs)


def _fits(value: object) -> bool:
    return len(repr(value).replace("'", "")) < _WIDTH - 20


def render(draft: Draft, source: Path) -> str:
    printable = "".join(char if char.isprintable() else "?" for char in str(source))
    comment = f"Imported from {printable}. {draft.comment}"
    lines = textwrap.wrap(comment, _WIDTH - 2, break_long_words=False, break_on_hyphens=False)
    sections = ["".join(f"# {line}\n" for line in lines)]
    sections += [_dump({key: value}) for key, value in draft.grid.items() if value]
    return "\n".join(sections)


def _dump(section: dict[str, Any]) -> str:
    return yaml.dump(
        section, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize
    )


def load(text: str, source: Path) -> Grid:
    try:
        grid = Grid(Source(Path.cwd(), source, Document.parse(text, "grid")))
        _ = grid.tasks
    except UserError as error:
        problem = re.sub(r"^grid:\d+: ", "", str(error))
        raise UserError(f"{source}: its grid would be refused: {problem}") from None
    return grid


def choose(draft: Draft, source: Path) -> tuple[Draft, Grid]:
    """The draft, unless its earlier form keeps more of the work that has been done or begun."""
    grid = load(render(draft, source), source)
    store = Store(grid.results)
    stored = {name.partition("-")[0] for stage in grid.stages for name in store.names(stage)}
    forms = [(draft, grid)]
    if draft.earlier and stored:
        forms.append((draft.earlier, load(render(draft.earlier, source), source)))
    return max(forms, key=lambda form: sum(task.version in stored for task in form[1].tasks))


def repeats(grid: Grid) -> list[str]:
    """A warning for each group of jobs that the old launcher would have run once each."""
    by_version: dict[str, list[str]] = {}
    for task in grid.tasks:
        by_version.setdefault(task.version, []).append(task.runs[0].experiment)
    return [
        f"{abridge(names)} are the same job, which runs once; to repeat it, give each a seed"
        for names in by_version.values()
        if len(names) > 1
    ]
