"""A stage's command and env as they were before a parameter with a default was added."""

from __future__ import annotations

import re
from functools import lru_cache

from expgrid.grid.stages import CompiledStage
from expgrid.grid.template import Placeholder, Template, placeholders

# The blanks before `--name `, `--name=` or `name=`, and any opening quote.
_OPTION = re.compile(
    r"(?<![ \t])(?:[ \t]|\\\n)+(?:--?([\w.-]+)[ \t]+|(?:--?)?([\w.+@/-]+)=)(['\"]?)\Z"
)


@lru_cache(maxsize=256)
def without_options(
    stage: CompiledStage, names: frozenset[str]
) -> tuple[Template, dict[str, Template]]:
    """Only an option or variable with the parameter's own name goes. Other uses are values."""
    command: Template = []
    for part in stage.command:
        if isinstance(part, str) and len(command) > 1:
            before, slot = command[-2:]
            is_default = isinstance(slot, Placeholder) and _is_among(slot, names)
            if is_default and isinstance(before, str) and (option := _OPTION.search(before)):
                assert isinstance(slot, Placeholder)
                is_whole_word = re.match(rf"{option[3]}(?![^\s;&|<>)])", part)
                context = {"": "bare", '"': "double", "'": "single"}[option[3]]
                if (
                    is_whole_word
                    and slot.context == context
                    and _is_named(option[1] or option[2], slot)
                ):
                    command[-2:] = [before[: option.start()] + part[len(option[3]) :]]
                    continue
        command.append(part)
    env = {key: text for key, text in stage.env.items() if not _only_passes(key, text, names)}
    return command, env


def _only_passes(variable: str, template: Template, names: frozenset[str]) -> bool:
    slots = placeholders(template)
    is_alone = len(slots) == 1 and not any(part for part in template if isinstance(part, str))
    return is_alone and _is_among(slots[0], names) and _is_named(variable, slots[0])


def _is_among(slot: Placeholder, names: frozenset[str]) -> bool:
    return slot.kind == "param" and slot.key in names


def _is_named(option: str, slot: Placeholder) -> bool:
    return option.lstrip("+").lower().replace("-", "_") == slot.key.lstrip("+").lower().replace(
        "-", "_"
    )
