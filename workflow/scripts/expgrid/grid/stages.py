"""Compile the stages: what tells their tasks apart, what they need, what placeholders mean."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

from expgrid.errors import suggest
from expgrid.grid import shell_syntax
from expgrid.grid.model import GridFile, Stage
from expgrid.grid.runs import parameter_names
from expgrid.grid.template import Placeholder, Template, parse, placeholders
from expgrid.grid.workers import worker_fault
from expgrid.yamlfile.document import Document, Location

COORDINATES = ("experiment", "variant", "replica")
# Known only once a task has a folder and a host, so never part of its version.
PLACES = ("dir", "python", "host", "gpu_ids")
# Places too, unless the grid has an axis, a stage or a parameter of that name.
YIELDING_PLACES = ("id", "port", "nodes", "node_rank", "master_addr")
SET_BY_RUNNER = {
    "host": "EXPGRID_HOST",
    "gpu_ids": "EXPGRID_GPU_IDS",
    "id": "EXPGRID_RUN_ID",
    "port": "EXPGRID_PORT",
    "nodes": "EXPGRID_NODES",
    "node_rank": "EXPGRID_NODE_RANK",
    "master_addr": "EXPGRID_MASTER_ADDR",
}
BUILT_IN = (*COORDINATES, *PLACES, "run", "args", "copy", "params")
_TAKEN_STAGE_NAMES = ("store", "tables", "all", "seed", *BUILT_IN)
_USUAL_NEEDS = {"train": "prepare", "eval": "train"}


@dataclass(eq=False)
class CompiledStage:
    name: str
    settings: Stage
    per: tuple[str, ...]
    """In the order of names: experiment, axes, replica."""
    needs: list[str]
    command: Template
    env: dict[str, Template]
    inputs: list[Template]
    outputs: list[Template]

    def placeholders(self, *, with_outputs: bool = True) -> Iterator[Placeholder]:
        outputs = self.outputs if with_outputs else []
        for template in (self.command, *self.env.values(), *self.inputs, *outputs):
            yield from placeholders(template)

    @cached_property
    def varying_outputs(self) -> list[Template]:
        return [template for template in self.outputs if placeholders(template)]

    @cached_property
    def upstream_slots(self) -> dict[str, list[Placeholder]]:
        """The {stage.key} placeholders, by the stage that they ask."""
        slots = [slot for slot in self.placeholders() if slot.kind == "upstream"]
        return {name: [slot for slot in slots if slot.stage == name] for name in self.needs}


def compile_stages(file: GridFile, document: Document) -> dict[str, CompiledStage]:
    """The stages in file order, except that each follows those it needs."""
    _check_names(file, document)
    stages = {name: _Compiler(file, document, name).compile() for name in file.stages}
    _join_workers(stages, document)
    before = {name: [*s.needs, *filter(None, [s.settings.during])] for name, s in stages.items()}
    try:
        TopologicalSorter(before).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        problem = f"stages need each other ({' -> '.join(cycle)}); remove one of these needs"
        raise document.error(("stages", cycle[0]), problem) from None
    ordered: dict[str, CompiledStage] = {}
    while len(ordered) < len(stages):
        waiting = (stage for stage in stages.values() if stage.name not in ordered)
        ready = next(stage for stage in waiting if all(n in ordered for n in before[stage.name]))
        ordered[ready.name] = ready
    return ordered


def _join_workers(stages: dict[str, CompiledStage], document: Document) -> None:
    """A trainer waits for what its workers need; what needs a worker waits for its trainer."""
    trainers = {name: s.settings.during for name, s in stages.items() if s.settings.during}
    for name, stage in stages.items():
        if fault := worker_fault(stage.settings, {n: s.settings for n, s in stages.items()}):
            raise document.error(("stages", name, fault[0]), fault[1])
        stage.needs = sorted({*stage.needs, *(trainers[n] for n in stage.needs if n in trainers)})
    for name, trainer in trainers.items():
        stages[trainer].needs = sorted({*stages[trainer].needs, *stages[name].needs})


def _check_names(file: GridFile, document: Document) -> None:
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
    for index, override in enumerate(file.overrides):
        for name in override.resources:
            if name not in file.stages:
                problem = f"unknown stage; {suggest(name, file.stages)}"
                raise document.error(("overrides", index, "resources", name), problem)


class _Compiler:
    def __init__(self, file: GridFile, document: Document, name: str) -> None:
        self._file, self._document, self._name = file, document, name
        self._stage = file.stages[name]
        self._others = [other for other in file.stages if other != name]
        private = {key for stage in file.stages.values() for key in stage.params}
        overridden = {key for override in file.overrides for key in override.params}
        self._shared_params = parameter_names(file) | (overridden - private)
        self._params = self._shared_params | set(self._stage.params)
        self._known = {*BUILT_IN, "seed", *file.axes, *self._others, *self._params}
        self._known -= {"params", "" if self._stage.during else "copy"} - self._params

    def compile(self) -> CompiledStage:
        stage = self._stage
        if not stage.command.strip():
            raise self._error(("command",), "is empty; write the shell command")
        if isinstance(stage.metrics, str):
            self._path_under_dir(stage.metrics, ("metrics",))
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
            modes = {"place": (), "folder": (), "param": ("raw", "hydra"), "args": ("hydra",)}
            if slot.mode and slot.mode not in (allowed := modes.get(slot.kind, ("raw",))):
                forms = " or ".join(f"{{{slot.name}:{mode}}}" for mode in allowed)
                problem = f"{slot} has an unknown form; write {{{slot.name}}}"
                raise self._error(where, f"{problem} or {forms}" if forms else problem, slot)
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
        elif name in YIELDING_PLACES:
            slot.kind = "place"
        return bool(slot.kind)

    def _dotted_keys(self, slot: Placeholder) -> list[str]:
        head, dot, _ = slot.name.partition(".")
        if dot and head == "params":
            return sorted(self._params)
        if dot and head in self._others:
            params = self._shared_params.union(self._file.stages[head].params)
            return [*COORDINATES, "run", "seed", *self._file.axes, *sorted(params)]
        return []

    def _error(self, where: Location, problem: str, slot: Placeholder | None = None) -> Exception:
        location = ("stages", self._name, *where)
        return self._document.error(location, problem, quoting=str(slot or ""))
