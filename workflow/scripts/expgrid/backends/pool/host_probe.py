"""What one round trip tells of a host: its GPUs, who is on them, and expgrid's containers."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from expgrid.backends.pool.protocol import Answer, parse_answer, shell_source
from expgrid.backends.pool.ssh import complaint
from expgrid.gpus.choice import Claim
from expgrid.gpus.probe import GPU_QUERY, MIG_QUERY, PROCESS_QUERY, Gpu, parse

# Before release 5 it ignores --gpus, and since then it takes the value for one device's name.
_PODMAN = "its docker is Podman, to which expgrid cannot hand GPUs"


class Label(NamedTuple):
    """What a container says of itself. It is the claim on its GPUs, for every user to see."""

    label: str
    folder: str
    uuids: list[str]
    gpu_mem: int | None
    cpus: int
    until: float | None

    def text(self) -> str:
        return json.dumps(self._asdict())


class Container(NamedTuple):
    id: str
    name: str
    is_live: bool
    label: Label


class HostProbe(NamedTuple):
    silence: str | None = None
    """Why nothing is known of the host or of its containers."""
    driver_fault: str | None = None
    gpus: Sequence[Gpu] = ()
    containers: Sequence[Container] = ()
    claims: dict[str, list[Claim]] = {}  # noqa: RUF012
    cores: int = 1
    never_gives_gpus: bool = False

    def fault(self, *, needs_gpus: bool) -> str | None:
        return self.silence or (self.driver_fault if needs_gpus else None)


@cache
def probe_script() -> str:
    queries = {"gpu": GPU_QUERY, "process": PROCESS_QUERY, "mig": MIG_QUERY}
    settings = (f"{name}_query='{' '.join(words)}'" for name, words in queries.items())
    return "\n".join([*settings, shell_source("host_probe.sh")])


def container_row(name: str, label: Label) -> str:
    """The line that a probe will have once this container has started."""
    return f"expgrid:container - {name} created {label.text()}\n"


def read_probe(text: str) -> HostProbe:
    if (answer := parse_answer(text)) is None:
        return HostProbe(silence=complaint(text))
    is_podman = bool(answer["podman"])
    if faults := answer["container-fault"]:
        podman_fault = f"its docker is Podman, which failed: {faults[-1]}"
        return HostProbe(silence=podman_fault if is_podman else faults[0])
    containers = [found for row in answer["container"] if (found := _container(row))]
    rows = ([*line.split(" ", 3), "", ""] for line in answer["owner"])
    owners = {int(row[0]): row for row in rows}
    faults = [_PODMAN] if is_podman else answer["gpu-fault"] or answer["process-fault"]
    gpus = [] if faults else parse(*("\n".join(answer[tag]) for tag in ("gpu", "process", "mig")))
    for gpu in gpus:
        for index, process in enumerate(gpu.processes):
            if process.pid and (owner := owners.get(process.pid)):
                user, _, uid = owner[1].partition(":")
                gpu.processes[index] = process.described(
                    uid if user == "UNKNOWN" else user, owner[3]
                )
    return HostProbe(
        driver_fault=faults[0] if faults else None,
        gpus=gpus,
        containers=containers,
        claims=_claims(answer, containers, {pid: row[2] for pid, row in owners.items()}),
        cores=int(next(iter(answer["cores"]), 1)),
        never_gives_gpus=is_podman or "gpu" in answer["absent"],
    )


def _container(row: str) -> Container | None:
    with suppress(ValueError, TypeError, KeyError):  # a warning, or somebody's label of that name
        container_id, name, state, text = row.split(" ", 3)
        fields = json.loads(text)
        label = Label(*(fields[key] for key in Label._fields))
        return Container(container_id, name, state not in ("exited", "dead", "removing"), label)
    return None


def _claims(
    answer: Answer, containers: list[Container], container_of: dict[int, str]
) -> dict[str, list[Claim]]:
    claims = defaultdict(list)
    for container_id, _, is_live, label in containers:
        pids = {pid for pid, inside in container_of.items() if inside == container_id}
        for uuid in label.uuids if is_live else ():
            claims[uuid].append(Claim(label.label, label.gpu_mem, pids.__contains__, label.until))
    listed = {found.name for found in containers}
    named = (row.partition(" ") for row in answer["pool-claim"])
    for row in [*answer["claim"], *(text for name, _, text in named if name not in listed)]:
        with suppress(ValueError, TypeError, KeyError):
            held = json.loads(row)
            claim = Claim(held["label"], held["gpu_mem"], lambda _: False, held.get("until"))
            for uuid in held["uuids"]:
                claims[uuid].append(claim)
    return dict(claims)
