"""An experiment's `tune` section."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema, model_validator

from expgrid.grid.space import SCALES, Choices, Dimension, number_in, read_range, size_of
from expgrid.grid.values import (
    PARAMETER_NAME,
    PARAMETER_REMEDY,
    Value,
    Values,
    alternatives,
    plain_value,
    split_direction,
)
from expgrid.yamlfile.fields import (
    SCALAR_SCHEMA,
    Many,
    Section,
    Text,
    Whole,
    as_text,
    fault_at,
    keys_match,
)

MAX_TRIALS = 100_000


def _dimension(typed: Any) -> Dimension:
    if isinstance(typed, dict):
        return read_range(typed)
    values = [plain_value(value) for value in alternatives(typed)]
    if len(set(map(repr, values))) < len(values):
        raise ValueError("lists a value twice; remove one")
    return Choices(values)


def _share(value: Any) -> Fraction:
    text = as_text(value)
    if not re.fullmatch(r"\d{1,9}/[1-9]\d{0,8}|0?\.\d{1,9}", text) or not 0 < Fraction(text) < 1:
        raise ValueError("write a share between 0 and 1, like 1/3 or 0.25")
    return Fraction(text)


_ENDS_SCHEMA = {"type": "array", "items": SCALAR_SCHEMA, "minItems": 2, "maxItems": 2}
_RANGE_SCHEMA = {"properties": dict.fromkeys(SCALES, _ENDS_SCHEMA), "additionalProperties": False}


class Halving(Section):
    param: Text
    """The parameter that says how long a trial trains, such as epochs."""
    values: Annotated[Values, Field(min_length=2)]
    """Its value at each rung. Finals use the last."""
    keep: Annotated[
        Fraction, PlainValidator(_share), WithJsonSchema({"type": ["string", "number"]})
    ] = Field("1/3", validate_default=True)
    """The share of trials that goes on to the next rung, rounded up."""

    @model_validator(mode="after")
    def _is_sound(self) -> Halving:
        if not re.fullmatch(PARAMETER_NAME, self.param):
            raise fault_at("param", f'"{self.param}" is not a valid name; {PARAMETER_REMEDY}')
        numbers = [number for number in map(number_in, self.values) if number is not None]
        if len({*self.values}) < len(self.values) or numbers != sorted(numbers):
            raise fault_at("values", "values: list them from the least to the most, each once")
        return self


class Tune(Section):
    space: Annotated[
        dict[str, Annotated[Dimension, PlainValidator(_dimension), WithJsonSchema(_RANGE_SCHEMA)]],
        Field(min_length=1),
        keys_match(PARAMETER_NAME, PARAMETER_REMEDY),
    ]
    """For each parameter a list of values, or its ends as {range: [0, 0.5]}, {log: [1e-5, 1e-1]}
    or {int: [1, 4]}."""
    trials: Whole | None = Field(None, ge=1, le=MAX_TRIALS)
    """How many points to try. If unset, all of a finite space."""
    metric: Text
    """What decides, like min:dev_loss or max:eval.dev_acc."""
    per: Many[Text] = []
    """The axes for each of whose values there is a winner. The others are averaged over."""
    halving: Halving | None = None
    """Run all trials briefly, and only the best ones for longer."""
    allow_reported_metric: bool = False
    """Tune on the table's main metric, although that flatters it."""

    @model_validator(mode="after")
    def _is_sound(self) -> Tune:
        if split_direction(self.metric)[1] is None:
            raise fault_at("metric", f"metric: write min:{self.metric} or max:{self.metric}")
        if self.trials is None and size_of(self.space) > MAX_TRIALS:
            raise ValueError("its space is too large to try all of it; set trials, like trials: 24")
        if self.halving and self.halving.param in self.space:
            raise fault_at("halving", f'halving sets "{self.halving.param}"; take it out of space')
        return self

    @property
    def metric_name(self) -> str:
        return split_direction(self.metric)[0]

    @property
    def lower_is_better(self) -> bool:
        return bool(split_direction(self.metric)[1])

    @property
    def budgets(self) -> list[dict[str, Value]]:
        """What halving sets at each rung."""
        return [{self.halving.param: own} for own in self.halving.values] if self.halving else [{}]

    @property
    def keys(self) -> list[str]:
        return [*self.space, *self.budgets[0]]

    @property
    def rung_sizes(self) -> list[int]:
        sizes = [int(min(self.trials or MAX_TRIALS, size_of(self.space)))]
        while self.halving and len(sizes) < len(self.halving.values):
            sizes.append(math.ceil(sizes[-1] * self.halving.keep))
        return sizes
