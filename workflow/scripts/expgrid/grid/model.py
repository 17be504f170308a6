"""The grid file. This one model validates it and yields its JSON schema."""

from __future__ import annotations

import re
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema

from expgrid.grid.metric_sources import CurvesSource, MetricsSource
from expgrid.grid.tune import Tune
from expgrid.grid.values import (
    PARAMETER_NAME,
    PARAMETER_REMEDY,
    Value,
    Values,
    alternatives,
    plain_value,
    split_direction,
)
from expgrid.quantities import parse_duration
from expgrid.yamlfile.fields import (
    SCALAR_SCHEMA,
    Duration,
    Environment,
    Many,
    Memory,
    Options,
    Section,
    Text,
    Whole,
    as_text,
    fault_at,
    keys_match,
)

CodePolicy = Literal["warn", "rerun", "stop"]

WORD = r"[^\W\d][\w-]*"


def _sweep(sweep: Any) -> dict[str, list[Value]] | list[dict[str, Value]]:
    is_rows = isinstance(sweep, list) and sweep and all(isinstance(row, dict) for row in sweep)
    if not (is_rows or isinstance(sweep, dict)):
        raise ValueError("write lists of values like {lr: [0.1, 0.01]}, or a list of mappings")

    def checked(key: str, values: Any) -> Any:
        if not re.fullmatch(PARAMETER_NAME, key):
            raise fault_at(key, f'"{key}" is not a valid name; {PARAMETER_REMEDY}')
        try:
            return (
                plain_value(values) if is_rows else [plain_value(v) for v in alternatives(values)]
            )
        except ValueError as error:
            raise fault_at(key, f"{key}: {error}") from None

    if is_rows:
        return [{key: checked(key, value) for key, value in row.items()} for row in sweep]
    return {key: checked(key, values) for key, values in sweep.items()}


def _grace(value: Any) -> float:
    text = as_text(value)
    return float(text) if re.fullmatch(r"\d{1,9}(\.\d+)?", text) else parse_duration(text)


def _signal_name(value: Any) -> str:
    return as_text(value).upper().removeprefix("SIG")


Params = Annotated[
    dict[
        str,
        Annotated[
            Value,
            PlainValidator(plain_value),
            WithJsonSchema({"anyOf": [SCALAR_SCHEMA, {"type": "array", "items": SCALAR_SCHEMA}]}),
        ],
    ],
    keys_match(PARAMETER_NAME, PARAMETER_REMEDY),
]
Condition = Annotated[dict[str, Annotated[Many[Text], Field(min_length=1)]], Field(min_length=1)]


class Resources(Section):
    nodes: Whole = Field(1, ge=1, le=4096)
    """On Slurm and OAR: how many hosts run the command, each with these gpus, cpus and mem."""
    gpus: Whole = Field(0, ge=0, le=4096)
    """GPUs on each of the task's hosts."""
    gpu_type: Text | None = None
    """The GPU model, such as v100. Any model if unset."""
    gpu_mem: Memory | None = None
    """Memory needed on each GPU, such as 8G. Tasks that declare it may share a card."""
    cpus: Whole | None = Field(None, ge=1, le=100_000)
    """CPU cores. If unset, the site's per_gpu, else 1."""
    mem: Memory | None = None
    """Host memory, such as 32G. If unset, the site's per_gpu."""
    time: Duration | None = None
    """The limit of one slice, such as 3h, 92:00:00 or 7-0."""
    sbatch: Options = []
    """Further sbatch options for these tasks. Other back ends ignore them."""


class Stage(Section):
    command: Text
    """Shell text with placeholders, run from the project folder."""
    needs: Many[Text] | None = None
    """Stages to finish first, besides those that placeholders name. If unset, train needs
    prepare and eval needs train."""
    per: Many[Text] | None = None
    """The coordinates that tell tasks apart. If unset: experiment, every axis and replica."""
    local: bool = False
    """Run on the submitting machine, whatever the back end."""
    params: Params = {}
    """Parameters that only this stage sees."""
    inputs: Many[Text] = []
    """Files, folders or globs whose content is part of the version. "!pattern" leaves out."""
    on_code_change: CodePolicy | None = None
    """What a launch does about this stage's outdated results. If unset, as for the grid."""
    outputs: Many[Text] = []
    """Paths or globs under {dir} that must exist when the task ends."""
    env: Environment = {}
    """Environment variables. Placeholders are allowed."""
    resources: Resources = Field(default_factory=Resources)
    """What each task asks for."""
    slices: Whole = Field(1, ge=1, le=100_000)
    """How many times a task may reach its time limit, or exit 0 without its outputs."""
    signal: Annotated[
        Literal["TERM", "INT", "HUP", "USR1", "USR2"], BeforeValidator(_signal_name)
    ] = "TERM"
    """The warning that the command gets before its time limit."""
    signal_to: Literal["outermost", "all"] = "outermost"
    """outermost: a process that handles the warning is left to stop its own children."""
    grace: (
        Annotated[float, PlainValidator(_grace), WithJsonSchema({"type": ["string", "number"]})]
        | None
    ) = None
    """How long before the limit the warning comes. If unset, a tenth of time, at most 2m."""
    on_timeout: Literal["fail", "done"] = "fail"
    """done: the end of the last slice is this stage's normal end."""
    retries: Whole = Field(0, ge=0, le=100_000)
    """Further attempts after a crash, with twice the memory after running out of it."""
    during: Text | None = None
    """Makes this a worker stage, whose tasks run while those of the named stage run."""
    copies: Whole = Field(1, ge=1)
    """For a worker stage: how many copies of each task run, with {copy} from 0."""
    ready: Text | None = None
    """For a worker stage: a file under its trainer's {dir}. Workers start once the trainer's
    live attempt has written it."""
    metrics: MetricsSource = "metrics.json"
    """A JSON, CSV or TSV file under {dir}, or a glob; {file: FILE, best: "min:NAME"} for a log's
    best row; a pattern per metric to find in standard output; or conll18 for the table there."""
    curves: CurvesSource = None
    """A log under {dir}, or a glob: JSON Lines, CSV, trainer_state.json or TensorBoard's events;
    {file: FILE, step: COLUMN}; or patterns to find in standard output, one of them for the step."""


class StageChange(Stage):
    command: Text = ""
    """Shell text with placeholders, in place of the stage's."""
    skip: bool = False
    """This experiment does not run the stage. What needed it needs what it needed."""


class Experiment(Section):
    replicas: Whole | None = Field(None, ge=1)
    """How many times each of its variants runs. If unset, as for the grid."""
    params: Params = {}
    """Parameters, over the grid's own."""
    sweep: Annotated[
        dict[str, list[Value]] | list[dict[str, Value]],
        PlainValidator(_sweep),
        WithJsonSchema({"type": ["object", "array"], "items": {"type": "object"}}),
    ] = {}
    """Lists of values, giving their product; or a list of mappings, giving those rows."""
    tune: Tune | None = None
    """Search for the best values, and run the replicas with those."""
    stages: dict[str, StageChange] = {}
    """Changes to stages, for this experiment alone. params, env and resources are merged with the
    stage's, and other keys replace them."""


class Override(Section):
    when: Condition
    """The runs to change: coordinates, variant or parameters, by value, list or glob."""
    params: Params = {}
    """Parameters to set for those runs."""
    resources: dict[str, Resources] = {}
    """Resources to set for those runs, by stage."""


class Report(Section):
    metric: Many[Text] | None = None
    """The metric that tables show, or a list of them, the main one first. min: or max: before a
    name says which way is better."""
    lower_is_better: bool = False
    """Whether the best value of the main metric is the lowest."""
    select_on: Text | None = None
    """The metric by which each experiment's best variant is picked. Put min: or max: before it
    if its direction differs from the main metric's."""

    @property
    def metrics(self) -> list[str]:
        return [typed for typed in self.metric or () if typed]

    @property
    def names(self) -> list[str]:
        """Of its metrics, without min: or max:."""
        return [split_direction(typed)[0] for typed in self.metrics]

    @property
    def numbers(self) -> set[str]:
        """The metrics that it takes to be numbers."""
        return {*self.names, split_direction(self.select_on or "")[0]} - {""}

    @property
    def main_is_lower(self) -> bool:
        own = split_direction(self.metrics[0])[1] if self.metrics else None
        return self.lower_is_better if own is None else own


class GridFile(Section):
    """A grid of experiments for expgrid."""

    axes: Annotated[dict[str, Values], keys_match(WORD, "write it like lang or test_set")] = {}
    """The dimensions of the grid, each with its values."""
    replicas: Whole = Field(1, ge=1)
    """How many times each variant runs, with {seed} from 0."""
    params: Params = {}
    """Parameters for every experiment."""
    defaults: Params = {}
    """Parameters that were added later, at the value that earlier results were made with. They
    are no part of the version while they have that value."""
    experiments: Annotated[dict[str, Experiment], Field(min_length=1)]
    """Named sets of parameters."""
    exclude: Many[Condition] = []
    """Runs to leave out: coordinates, variant or parameters, by value, list or glob. "{key}"
    stands for the run's own value of another."""
    only: Annotated[Many[Condition], Field(min_length=1)] = []
    """Runs to keep, written like exclude. One that fits none of these is left out."""
    overrides: Many[Override] = []
    """Changes for some runs. Later ones win."""
    stages: Annotated[
        dict[str, Stage],
        Field(min_length=1),
        keys_match(r"[A-Za-z][A-Za-z0-9_-]{0,59}", "write it like train or eval_dev"),
    ]
    """The steps of a run. Each is a Snakemake rule of the same name."""
    on_code_change: CodePolicy = "warn"
    """What a launch does about results whose code has been edited since: say so, run them again,
    or refuse to start."""
    snapshot: bool = False
    """Tasks run the project's code as it was when they were launched."""
    stop_after: Whole | None = Field(None, ge=1)
    """When so many tasks of an experiment's stage have failed in the same way and none has
    succeeded, the launch holds back the rest. If unset, it tries them all."""
    report: Report = Field(default_factory=Report)
    """What the tables show."""
    results: Text = "results"
    """The results folder."""

    @cached_property
    def tunes(self) -> dict[str, Tune]:
        """By experiment."""
        return {name: own.tune for name, own in self.experiments.items() if own.tune}

    def replicas_of(self, experiment: Experiment) -> int:
        return experiment.replicas or self.replicas
