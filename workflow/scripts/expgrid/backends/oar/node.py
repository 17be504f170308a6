"""Inside an OAR job. Each attempt gets a job of its own, by OAR's resubmission where it can."""

from __future__ import annotations

import math
import os
import re
import shlex
import signal
import socket
import time
from contextlib import suppress

from expgrid.gpus.probe import BY_BUS, ProbeError, probe
from expgrid.quantities import format_duration
from expgrid.runner.command import NotStarted
from expgrid.runner.node import Node, Wait
from expgrid.runner.spread.protocol import Peer
from expgrid.store import files
from expgrid.store.execution import ENVIRONMENT_FILE, Execution
from expgrid.store.folder import Store
from expgrid.store.lease import Lease
from expgrid.store.record_schema import Outcome, Record, TaskFile, has_verdict
from expgrid.store.verdict import needs_more_memory

# Ignored by default, so it cannot kill a runner that is still starting. OAR repeats it.
CHECKPOINT_SIGNAL = signal.SIGURG
# OAR resubmits an idempotent job that exits with this status after more than 60 s.
RESUBMIT_STATUS = 99
_RESUBMITS_AFTER_SECONDS = 62
# OAR's clock starts before ours, and its kill is a SIGKILL.
_MARGIN_SECONDS = 15
_LONGEST_PROLOGUE_SECONDS = 300


def resubmits_itself(task: TaskFile) -> bool:
    return bool(task["settings"]["resubmit"]) and (task["slices"] > 1 or task["retries"] > 0)


class OarNode(Node):
    def __init__(self, execution: Execution, task: TaskFile) -> None:
        super().__init__(execution, task)
        self._began = time.time()
        with suppress(KeyError, OSError):  # written before the site's prologue
            self._began = min(self._began, os.stat(os.environ["OAR_NODEFILE"]).st_mtime)
        self._walltime = float(os.environ.get("OAR_JOB_WALLTIME_SECONDS") or math.inf)
        self._is_warned = self._is_isolated = False
        signal.signal(CHECKPOINT_SIGNAL, self._on_checkpoint)

    def job_id(self) -> str | None:
        return os.environ.get("OAR_JOB_ID")

    def name(self) -> str | None:
        return next(iter(_granted("")), None)

    def reserve(self, wait: Wait) -> list[str] | None:
        # OAR's warning would come so early that job after job did next to nothing.
        if self._is_cut_short() and self._walltime <= 4 * self.task["grace"]:
            raise NotStarted(
                f"the site cut its walltime to {format_duration(self._walltime)}, too short for a "
                f"grace of {format_duration(self.task['grace'])}; lower grace to under a quarter "
                "of that, or choose another queue"
            )
        if not (wanted := self.task["gpus"]):
            return []
        way, name = self.task["settings"]["gpu_devices"], self.task["settings"]["device_property"]
        announced, granted = super().reserve(wait), next(iter(_granted(name).values()), [])
        count = len(granted) or wanted
        if way == "environment" or (way == "auto" and announced and _agree(announced, granted)):
            devices, source = announced or [], "CUDA_VISIBLE_DEVICES"
        elif way == "isolated" or (way == "auto" and _sees_only(count)):
            devices, source = [str(index) for index in range(count)], "OAR"
            self._is_isolated = True
        else:
            devices, source = granted, f"the property {name} of its resources"
        if len(devices) < wanted:
            raise NotStarted(
                f"the job has {len(devices)} of {wanted} GPUs according to {source}; check "
                "gpu_request, gpu_devices and device_property in the site file"
            )
        return devices[:wanted]

    def peers(self, gpus: list[str], agent: list[str]) -> list[Peer]:
        # environment.sh sends its output to the runner's log, but the agent's is for the relay.
        restore = ["bash", "-c", 'exec "$@" >&3 2>&4 3>&- 4>&-', "agent", *agent]
        prepared = shlex.join(["bash", self.execution.file(ENVIRONMENT_FILE), *restore])
        remote = shlex.join(["exec", "bash", "-c", f"exec {prepared} 3>&1 4>&2"])
        granted, wanted = _granted(self.task["settings"]["device_property"]), self.task["gpus"]
        peers: list[Peer] = []
        for host, own in granted.items():
            if not peers:
                peers.append(Peer(host, gpus, agent))
            elif wanted and not self._is_isolated and len(own) < wanted:
                raise NotStarted(f"cannot tell the job's GPUs on {host}; check device_property")
            else:
                devices = gpus if self._is_isolated else own[:wanted]
                peers.append(Peer(host, devices, ["oarsh", host, remote]))
        return peers

    def address(self) -> str:
        """OAR's own name for it is the one by which OAR reaches it."""
        try:
            return socket.gethostbyname(self.name() or "")
        except OSError:
            return self.host()

    def environment(self, gpus: list[str]) -> dict[str, str]:
        return super().environment(gpus) | BY_BUS

    def release(self) -> None:
        with suppress(OSError):
            if has_verdict(self.execution.record()):
                files.remove(self.execution.file(ENVIRONMENT_FILE))

    def seconds_left(self) -> float:
        return math.inf if self._is_cut_short() else self._until_walltime()

    def stop_request(self) -> Outcome | None:
        grace = self.task["grace"]
        if not self._is_warned:
            return "preempted" if self._is_cut_short() and self._until_walltime() <= grace else None
        # OAR gives the same warning before an eviction and before the walltime.
        is_walltime = self._until_walltime() - grace < min(
            _LONGEST_PROLOGUE_SECONDS, self._walltime / 4
        )
        # Where the time limit decides the result, only the runner's own clock may end a slice.
        return "timeout" if is_walltime and self.task["on_timeout"] != "done" else "preempted"

    def request_next_attempt(self, record: Record, *, was_preempted: bool) -> int:
        conditions = (
            *self.task["settings"]["properties"],
            *self.task["settings"]["gpu_properties"],
        )
        if needs_more_memory(record) and any("{mem}" in condition for condition in conditions):
            return 1  # a resubmission would repeat the old request
        if self._is_warned or resubmits_itself(self.task):
            self._outlast_short_job_rule()
        return 1 if self.execution.is_cancelled() else RESUBMIT_STATUS

    def _outlast_short_job_rule(self) -> None:
        """With no controller to submit the next job, under a minute of idling keeps it going."""
        controller = Lease(Store(self.execution.results).private)
        while time.time() - self._began < _RESUBMITS_AFTER_SECONDS:
            if controller.holder().is_surely_beating() or self.execution.is_cancelled():
                return
            time.sleep(0.5)

    def _until_walltime(self) -> float:
        margin = min(_MARGIN_SECONDS, self._walltime / 4)
        return self._began + self._walltime - margin - time.time()

    def _is_cut_short(self) -> bool:
        """An admission rule has lowered the walltime of a task whose result is its time."""
        return self._walltime < (self.task["time"] or 0) and self.task["on_timeout"] == "done"

    def _on_checkpoint(self, *_: object) -> None:
        self._is_warned = True


def _granted(device_property: str) -> dict[str, list[str]]:
    """The indices of the job's GPUs by host. The runner is on the first."""
    try:
        with open(os.environ.get("OAR_RESOURCE_PROPERTIES_FILE", ""), errors="replace") as file:
            rows = [dict(re.findall(r"""(\w+)\s*=\s*['"]([^'"]*)""", line)) for line in file]
    except OSError:
        return {}
    indices: dict[str, set[str]] = {}
    for row in filter(None, rows):
        found = re.fullmatch(r"(?:/dev/nvidia)?(\d+)", row.get(device_property, ""))
        indices.setdefault(row.get("network_address", ""), set()).update(
            found.groups() if found else ()
        )
    return {host: sorted(own, key=int) for host, own in indices.items()}


def _agree(announced: list[str], granted: list[str]) -> bool:
    """Indices other than OAR's own may come from ~/.bashrc, which the job's shell reads."""
    is_comparable = granted and all(device.isdecimal() for device in announced)
    return not is_comparable or sorted(announced, key=int) == granted


def _sees_only(count: int) -> bool:
    """Whether nvidia-smi lists just so many GPUs: the job is isolated, or has the whole node."""
    try:
        return len(probe()) == count
    except ProbeError:
        return False


NODE = OarNode
