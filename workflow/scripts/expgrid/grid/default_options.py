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
_CONTEXTS = {"": "bare", '"': "double", "'": "single"}


@lru_cache(maxsize=256)
def without_options(
    stage: CompiledStage, names: frozenset[str]
) -> tuple[Template, dict[str, Template]]:
    """Only an option or variable with the parameter's own name goes. Other uses are values."""
    command: Template = []
    for part in stage.command:
        command.append(part)
        match command[-3:]:
            case [str(before), Placeholder() as slot, str(after)] if _is_among(slot, names):
                if (rest := _without_option(before, slot, after)) is not None:
                    command[-3:] = [rest]
    env = {key: text for key, text in stage.env.items() if not _only_passes(key, text, names)}
    return command, env


def _without_option(before: str, slot: Placeholder, after: str) -> str | None:
    """None unless the placeholder is the whole value of an option of its own name."""
    if not (option := _OPTION.search(before)):
        return None
    name, quote = option[1] or option[2], option[3]
    is_whole = slot.context == _CONTEXTS[quote] and re.match(rf"{quote}(?![^\s;&|<>)])", after)
    is_own = is_whole and _is_named(name, slot)
    return before[: option.start()] + after[len(quote) :] if is_own else None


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
