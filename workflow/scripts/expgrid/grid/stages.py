"""Compile one stage: what tells its tasks apart, what it needs, what its placeholders mean."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from expgrid.errors import suggest
from expgrid.grid import arguments, shell_syntax
from expgrid.grid.declaration import Declaration
from expgrid.grid.metric_sources import file_of
from expgrid.grid.model import Stage
from expgrid.grid.stage_names import (
    BUILT_IN,
    COORDINATES,
    PLACES,
    PREVIOUS,
    YIELDING_PLACES,
    StageNames,
)
from expgrid.grid.template import Placeholder, Template, parse, placeholders
from expgrid.yamlfile.document import Location

SET_BY_RUNNER = {
    "host": "EXPGRID_HOST",
    "gpu_ids": "EXPGRID_GPU_IDS",
    "id": "EXPGRID_RUN_ID",
    "port": "EXPGRID_PORT",
    "nodes": "EXPGRID_NODES",
    "node_rank": "EXPGRID_NODE_RANK",
    "master_addr": "EXPGRID_MASTER_ADDR",
}
_USUAL_NEEDS = {"train": "prepare", "eval": "train"}


@dataclass(eq=False)
class CompiledStage:
    name: str
    declaration: Declaration
    settings: Stage
    per: tuple[str, ...]
    """In the order of names: experiment, axes, replica."""
    needs: list[str]
    command: Template
    env: dict[str, Template]
    inputs: list[Template]
    outputs: list[Template]

    @property
    def experiment(self) -> str | None:
        """Set if this form of the stage is that experiment's own."""
        return self.declaration.experiment

    @property
    def before(self) -> list[str]:
        """What it needs, and a worker's trainer."""
        return [*self.needs, *filter(None, [self.settings.during])]

    def location(self, *keys: str | int) -> Location:
        return self.declaration.location(*keys)

    def keys_holding(self, slot: Placeholder) -> Location:
        templates: dict[Location, Template] = {("command",): self.command}
        templates |= {("env", key): template for key, template in self.env.items()}
        templates |= {("inputs", i): template for i, template in enumerate(self.inputs)}
        templates |= {("outputs", i): template for i, template in enumerate(self.outputs)}
        return next(keys for keys, template in templates.items() if slot in template)

    def placeholders(self, *, with_outputs: bool = True) -> Iterator[Placeholder]:
        outputs = self.outputs if with_outputs else []
        for template in (self.command, *self.env.values(), *self.inputs, *outputs):
            yield from placeholders(template)

    @cached_property
    def arguments_file(self) -> Placeholder | None:
        return next(filter(arguments.is_file, self.placeholders()), None)

    @cached_property
    def continues_rungs(self) -> bool:
        """Whether a trial's task reads the folder that it had at the rung before."""
        slots = ((slot.kind, slot.name) for slot in self.placeholders())
        return "experiment" in self.per and ("place", PREVIOUS) in slots

    @cached_property
    def varying_outputs(self) -> list[Template]:
        return [template for template in self.outputs if placeholders(template)]

    @cached_property
    def upstream_slots(self) -> dict[str, list[Placeholder]]:
        """The {stage.key} placeholders, by the stage that they ask."""
        slots = [slot for slot in self.placeholders() if slot.kind == "upstream"]
        return {name: [slot for slot in slots if slot.stage == name] for name in self.needs}


def compile_stage(names: StageNames, declaration: Declaration) -> CompiledStage:
    return _Compiler(names, declaration).compile()


class _Compiler:
    def __init__(self, names: StageNames, declaration: Declaration) -> None:
        self._names, self._declaration = names, declaration
        self._file, self._name = file, name = names.file, declaration.stage
        self._stage = declaration.settings(file.stages[name])
        self._others = [other for other in file.stages if other != name]
        self._params = names.params[name]
        self._known = {*BUILT_IN, "seed", *file.axes, *self._others, *self._params}
        self._known -= {"params", "" if self._stage.during else "copy"} - self._params

    def compile(self) -> CompiledStage:
        stage = self._stage
        if not stage.command.strip():
            raise self._error(("command",), "is empty; write the shell command")
        for key, source in (("metrics", stage.metrics), ("curves", stage.curves)):
            if (pattern := file_of(source)) is not None:
                self._path_under_dir(pattern, (key,))
        if "CUDA_VISIBLE_DEVICES" in stage.env:
            problem = (
                "expgrid sets it to the task's own GPUs; choose cards in the site's local.gpus"
            )
            raise self._error(("env", "CUDA_VISIBLE_DEVICES"), problem)
        if stage.ready:
            self._path_under_dir(stage.ready, ("ready",))
        outputs = [
            self._path(self._path_under_dir(path, ("outputs", i)), ("outputs", i))
            for i, path in enumerate(stage.outputs)
        ]
        compiled = CompiledStage(
            name=self._name,
            declaration=self._declaration,
            settings=stage,
            per=self._per(),
            needs=[],
            command=self._command(),
            env={
                key: self._resolved(parse(text, self._known), ("env", key))
                for key, text in sorted(stage.env.items())
            },
            inputs=[self._path(path, ("inputs", i)) for i, path in enumerate(stage.inputs)],
            outputs=outputs,
        )
        named = {slot.stage for slot in compiled.placeholders() if slot.stage}
        compiled.needs = sorted(named.union(self._declared_needs()) - {stage.during})
        return compiled

    def _per(self) -> tuple[str, ...]:
        coordinates = ("experiment", *sorted(self._file.axes), "replica")
        if self._stage.per is None:
            return coordinates
        for word in self._stage.per:
            if word not in coordinates:
                problem = f'"{word}" is not a coordinate; {suggest(word, coordinates)}'
                raise self._error(("per",), problem)
        return tuple(word for word in coordinates if word in self._stage.per)

    def _declared_needs(self) -> list[str]:
        if self._stage.needs is None:
            return [name for name in self._others if name == _USUAL_NEEDS.get(self._name)]
        for name in self._stage.needs:
            if name not in self._others:
                problem = f'"{name}" is not another stage; {suggest(name, self._others)}'
                raise self._error(("needs",), problem)
        return self._stage.needs

    def _command(self) -> Template:
        if spaced := re.search(r"\{args:(equals|dashes|values), [\w, ]*\}", self._stage.command):
            raise self._error(("command",), f"write {spaced[0]} with no space")
        command = shell_syntax.annotate(parse(self._stage.command.strip(), self._known))
        for slot in placeholders(command):
            if slot.context == "escaped":
                remedy = f"remove the backslash, or write {{{slot}}} for the braces themselves"
                raise self._error(("command",), f"{slot} is escaped; {remedy}", slot)
        for slot in placeholders(self._resolved(command, ("command",))):
            if slot.context == "verbatim" and slot.kind == "place" and slot.name in SET_BY_RUNNER:
                problem = f"{slot} cannot reach a quoted here-document; pass it through env"
                raise self._error(("command",), problem, slot)
        return shell_syntax.check_lines(command)

    def _path_under_dir(self, path: str, where: Location) -> str:
        relative = path.removeprefix("{dir}/")
        if os.path.isabs(relative) or os.path.normpath(relative).split("/")[0] in ("..", "."):
            raise self._error(where, f'"{path}" is not under {{dir}}; write it like model.pt')
        return relative

    def _path(self, text: str, where: Location) -> Template:
        if not text.strip():
            raise self._error(where, "is empty; write a path or remove it")
        template = self._resolved(parse(text, self._known), where)
        for slot in placeholders(template):
            if slot.kind in ("place", "folder", "upstream", "args"):
                problem = f"{slot} cannot be used here; use axes and parameters"
                if slot.kind == "folder":
                    problem += f', and put "{slot.stage}" under needs'
                raise self._error(where, problem, slot)
        return template

    def _resolved(self, template: Template, where: Location) -> Template:
        for slot in placeholders(template):
            if not self._resolve(slot):
                dotted = (f"{slot.name.split('.')[0]}.{key}" for key in self._dotted_keys(slot))
                remedy = suggest(slot.name, [*dotted] or sorted({*self._known, *YIELDING_PLACES}))
                problem = f"unknown placeholder {slot}; {remedy} (for the braces: {{{slot}}})"
                raise self._error(where, problem, slot)
            if slot.mode and (remedy := _remedy_for_mode(slot)):
                raise self._error(where, f"{slot} has an unknown form; {remedy}", slot)
        return template

    def _resolve(self, slot: Placeholder) -> bool:
        name, (head, _, tail) = slot.name, slot.name.partition(".")
        slot.key = name
        if name in PLACES:
            slot.kind = "place"
        elif name in ("args", "run") or (name == "copy" and self._stage.during):
            slot.kind = name
        elif name in COORDINATES or name in self._file.axes:
            slot.kind = "coordinate"
        elif name in self._others:
            slot.kind, slot.stage = "folder", name
        elif name == "seed":
            slot.kind = "seed"
        elif name in self._params:
            slot.kind = "param"
        elif tail in self._dotted_keys(slot):
            slot.key = tail
            slot.kind, slot.stage = ("param", "") if head == "params" else ("upstream", head)
        elif name in YIELDING_PLACES and not any(
            name in own for own in self._names.params.values()
        ):
            slot.kind = "place"
        return bool(slot.kind)

    def _dotted_keys(self, slot: Placeholder) -> list[str]:
        head, dot, _ = slot.name.partition(".")
        if dot and head == "params":
            return sorted(self._params)
        if dot and head in self._others:
            return [
                *COORDINATES,
                "run",
                "seed",
                *self._file.axes,
                *sorted(self._names.params[head]),
            ]
        return []

    def _error(self, where: Location, problem: str, slot: Placeholder | None = None) -> Exception:
        location = self._declaration.location(*where)
        return self._names.document.error(location, problem, quoting=str(slot or ""))


def _remedy_for_mode(slot: Placeholder) -> str:
    """Empty if it needs none."""
    if slot.kind == "args":
        return "" if arguments.is_known_form(slot.mode) else arguments.FORMS_REMEDY
    modes = {"place": (), "param": ("raw", "hydra")}.get(slot.kind, ("raw",))
    if slot.kind == "folder" or (slot.kind == "place" and slot.name in ("dir", PREVIOUS)):
        modes = ("hydra",)
    forms = [f"{{{slot.name}}}", *(f"{{{slot.name}:{mode}}}" for mode in modes)]
    return "" if slot.mode in modes else f"write {' or '.join(forms)}"
