"""The JSON files in an execution's folder. `docs/results.md` describes them for users."""

from __future__ import annotations

from typing import Any, Literal, NotRequired, TypedDict

from expgrid.store.processes import Identity

FORMAT = 1
LONGEST_DEFAULT_GRACE = 120
# Stored results must always open: a field that is added later is optional, or needs a new format.
FIELDS_OF_EVERY_RECORD = frozenset(
    {"stage", "name", "grid", "version", "definition", "command", "command_digest", "inputs"}
    | {"read", "created", "state", "reason", "detail", "attempts", "history"}
    | {"slices_used", "slice_seconds", "retries_used", "mem", "handed_back"}
)

Reason = Literal[
    "exit", "timeout", "oom", "gpu-oom", "missing-output", "changed", "cancelled", "lost", "submit"
]
Outcome = Literal["done", "preempted"] | Reason
HOST_MAY_CAUSE: tuple[Reason, ...] = ("exit", "gpu-oom", "lost")


class Usage(TypedDict, total=False):
    """What an attempt's own processes used. A figure that could not be had is absent.

    Over several hosts, memory is that of the fullest, and time and idle cards are added up.
    """

    mem: int
    """MiB at its peak, with shared pages counted once and mapped files left out."""
    cpu_seconds: float
    gpu_mem: int
    """MiB at its peak, on the card where it had most."""
    gpu_capacity: int
    """MiB on that card."""
    gpu_percent: int
    """How much of the time its cards were at work, on average."""
    idle_gpus: int
    """How many of its cards were empty in every sample."""
    gpu_samples: int
    is_partial: bool
    """Some of its work was not seen, so it used at least this."""


class Attempt(TypedDict):
    """One start of the command."""

    host: str
    gpus: list[str]
    mem: int | None
    job: str | None
    """The token of the submission that it ran under."""
    job_id: str | None
    started: float
    ended: float | None
    outcome: Outcome | None
    """Set already when the command is warned, so that a successor knows why it stopped."""
    exit_code: int | None
    git: str | None
    scripts: dict[str, str]
    log_offsets: dict[str, int]
    process: Identity | None
    code: NotRequired[list[str]]
    """The ids of what it used, in `store.code_archive`. Absent if it was not tracked."""
    wrote: NotRequired[list[str]]
    """Likewise, of the project's files that it wrote."""
    snapshot: NotRequired[str]
    continues: NotRequired[bool]
    """Earlier attempts had left something in its folder."""
    hosts: NotRequired[list[str]]
    """By rank, if there were several. Each held as many GPUs as the first."""
    node: NotRequired[str]
    """The scheduler's name for its host, where jobs can be kept off a host."""
    cpus: NotRequired[int]
    """The cores that it asked for, on each host."""
    gpu_model: NotRequired[str]
    """Of the cards on its first host, as nvidia-smi names it."""
    time_limit: NotRequired[float]
    """The seconds that it was given."""
    pack: NotRequired[str]
    """The id of the pack in which it ran."""
    dir_digest: NotRequired[str]
    """Of its folder at the start, while a slice runs."""
    saved_nothing: NotRequired[bool]
    trouble: NotRequired[str]
    """What went wrong after the warning before its time limit."""
    used: NotRequired[Usage]
    waited: NotRequired[float]
    """Seconds from submission to its start, if it was the first attempt in a job of its own."""


class Launcher(TypedDict):
    """Who launched it, from where, and into which folder."""

    user: int
    project: str
    results: str


class Record(TypedDict):
    """record.json: what an execution is, and what has become of it."""

    format: int
    stage: str
    name: str
    grid: str
    """The grid file that last launched it."""
    version: str
    definition: str
    command: str
    command_digest: str
    inputs: dict[str, str]
    read: list[str]
    """The executions that it needs, as STAGE/VERSION-ID."""
    created: float
    state: Literal["queued", "running", "done", "failed"]
    reason: Reason | None
    detail: str
    attempts: int
    history: list[Attempt]
    # What the task has used of its allowance.
    slices_used: int
    slice_seconds: float
    retries_used: int
    mem: int | None
    handed_back: str | None
    """The submission whose runner left the next attempt to the controller."""
    defaults: NotRequired[dict[str, Any]]
    """Its values of the grid's `defaults`, which its version may not tell."""
    tuned: NotRequired[dict[str, Any]]
    """The values that a search gave it, which the name of a final does not tell."""
    launcher: NotRequired[Launcher]
    outputs: NotRequired[dict[str, list[str] | int]]
    """The files of each declared output when it ended, or their number if they are many."""
    remade: NotRequired[bool]
    """It was done, lost its files, and ran again under the tasks that had read it."""
    shortage: NotRequired[Literal["open-ended", "forecast"] | None]
    """Set while `detail` says which GPUs or cores it waits for."""
    refused_by: NotRequired[str]
    """The `node` on which its job could not start the command, if that is why it failed."""


def blank_record(stage: str, name: str, created: float) -> Record:
    return {
        "format": FORMAT,
        "stage": stage,
        "name": name,
        "grid": "",
        "version": "",
        "definition": "",
        "command": "",
        "command_digest": "",
        "inputs": {},
        "read": [],
        "created": created,
        "state": "queued",
        "reason": None,
        "detail": "",
        "attempts": 0,
        "history": [],
        "slices_used": 0,
        "slice_seconds": 0,
        "retries_used": 0,
        "mem": None,
        "handed_back": None,
    }


def has_verdict(record: Record | None) -> bool:
    return record is not None and record["state"] in ("done", "failed")


class TeamPart(TypedDict):
    """A task's place among trainers and workers that run together."""

    trainers: list[str]
    """Empty for a trainer."""
    ready: str | None


class PackSettings(TypedDict):
    """The site's `pack`, as it applies to one task."""

    time: float
    gpus: int | None
    cpus: int | None
    mem: int | None
    jobs: int
    scope: str
    """The stage whose packs `jobs` limits. Empty for the site's."""


class TaskFile(TypedDict):
    """task.json: all that the runner needs. Times are seconds, memory is MiB."""

    format: int
    label: str
    read: list[str]
    backend: str
    settings: dict[str, Any]
    """The site's section for that back end."""
    origins: dict[str, str]
    """Where in the user's files each request was made, to explain a refusal."""
    project: str
    setup: str
    wrapper: str
    env: dict[str, str]
    has_private_env: NotRequired[bool]
    """Then `env` is empty here. See `Execution.env`."""
    inputs: dict[str, str]
    excluded: NotRequired[list[str]]
    """Patterns that are left out of the inputs."""
    hook: NotRequired[str]
    """The folder of the hook that command.sh loads. Absent if it loads none."""
    snapshot: NotRequired[str | None]
    outputs: list[str]
    needed_outputs: NotRequired[dict[str, list[str]]]
    """The declared outputs of the executions that it needs."""
    git: str | None
    nodes: NotRequired[int]
    gpus: int
    gpu_type: str | None
    gpu_mem: int | None
    cpus: int | None
    mem: int | None
    time: float | None
    sbatch: list[str]
    grace: float
    signal: str
    signal_to: NotRequired[str]
    """Absent where the task was launched by 0.1, which warned all."""
    slices: int
    retries: int
    on_timeout: str
    file_delay: NotRequired[float]
    team: TeamPart | None
    pack: NotRequired[PackSettings]


class Submission(TypedDict):
    """submission.json: written before a scheduler is asked, removed once its job has ended."""

    backend: str
    token: str
    """Travels with the job, which can thus be found even if its id was never written down."""
    id: str | None
    time: float
    is_chained: bool
    """Whether the scheduler holds it back until other jobs have succeeded."""
    avoided: NotRequired[list[str]]
    """The hosts that its job is to keep off. Absent where no launch may replace that job."""
    queue: NotRequired[str]
    """It has no job of its own, but a ticket in this queue of packs."""
