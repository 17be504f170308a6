"""What a trial runs in a command's place, and the report that it leaves. The script is plain sh.

Each line of a report is a tag and a value. There is a report for each attempt and host.
"""

from __future__ import annotations

import os
import shlex
import time
from contextlib import suppress
from typing import NamedTuple

from expgrid.gpus.probe import GPU_QUERY
from expgrid.runner.shell import STRICT_SHELL
from expgrid.store import files
from expgrid.store.execution import Execution

AGAIN = "again"
"""An output that only a second attempt writes."""
_CLOCK = "clock"
# Not beside the clock: a folder that we write in is never stale for us, unlike a task's.
_REPORTS = "reports"

_TOOLS = r"""
expgrid_out=%s
expgrid_report=$expgrid_out/reports/${EXPGRID_ATTEMPT:-1}.${EXPGRID_NODE_RANK:-0}
expgrid_note() {
    printf '%%s\n' "$2" | while read -r line; do printf '%%s %%s\n' "$1" "$line"; done \
        >>"$expgrid_report"
}
expgrid_try() {
    expgrid_tag=$1 && shift
    if ! command -v "$1" >/dev/null; then :
    elif expgrid_said=$("$@" 2>&1); then expgrid_note "$expgrid_tag" "$expgrid_said"
    else expgrid_note "$expgrid_tag-fault" "$expgrid_said"
    fi
}
"""
_DEVICES = '"${CUDA_VISIBLE_DEVICES-unset}"'
_VERSION = "import sys; print(sys.executable, '(%d.%d)' % sys.version_info[:2])"


class Clocks(NamedTuple):
    """The node read a time that we had written, wrote its own, and then we saw that."""

    sent: float
    theirs: float
    seen: float

    @property
    def round_trip(self) -> float:
        return self.seen - self.sent

    @property
    def ahead(self) -> float:
        """True to within `error`, however late files are and whoever dates them."""
        return self.theirs - (self.sent + self.seen) / 2

    @property
    def error(self) -> float:
        return self.round_trip / 2 + 0.5  # `date` drops the fraction


class NodeReport:
    def __init__(self, text: str, seen: float) -> None:
        """`seen` is when its first lines showed here."""
        self.seen = seen
        self._values: dict[str, list[str]] = {}
        for line in text.split("\n")[:-1]:
            tag, _, value = line.partition(" ")
            self._values.setdefault(tag, []).append(value)

    def __contains__(self, tag: str) -> bool:
        return tag in self._values

    def __getitem__(self, tag: str) -> str:
        return "\n".join(self._values.get(tag, ()))

    @property
    def clocks(self) -> Clocks | None:
        with suppress(ValueError):
            sent, theirs = map(float, self["clock"].split())
            return Clocks(sent, theirs + 0.5, self.seen)
        return None


def make_folders(execution: Execution) -> None:
    os.makedirs(f"{execution.out}/{_REPORTS}")
    tell_time(execution)


def tell_time(execution: Execution) -> None:
    files.write_text(f"{execution.out}/{_CLOCK}", repr(time.time()))


def read_report(execution: Execution, rank: int, earlier: NodeReport | None) -> NodeReport | None:
    try:
        text = files.read_bytes(f"{execution.out}/{_REPORTS}/1.{rank}").decode(errors="replace")
    except OSError:
        return earlier
    return NodeReport(text, earlier.seen if earlier else time.time()) if "\n" in text else earlier


def around_setup(execution: Execution, setup: str, *, has_gpus: bool) -> str:
    return "\n".join(
        [
            _TOOLS % shlex.quote(execution.out),
            f'expgrid_note clock "$(cat "$expgrid_out/{_CLOCK}") $(date +%s)"',
            'expgrid_note host "$EXPGRID_HOST"',
            'expgrid_note ids "${EXPGRID_GPU_IDS-}"',
            f"expgrid_note granted {_DEVICES}",
            setup,
            f"expgrid_note after-setup {_DEVICES}",
            f"expgrid_try outer-cards {shlex.join(GPU_QUERY)}" if has_gpus else "",
        ]
    )


def command(execution: Execution, project_file: str, python: str, *, has_gpus: bool) -> str:
    return "\n".join(
        [
            STRICT_SHELL + _TOOLS % shlex.quote(execution.out),
            f"expgrid_note devices {_DEVICES}",
            '[ -z "${EXPGRID_DIR-}" ] || expgrid_note variables yes',
            f"[ ! -r {shlex.quote(project_file)} ] || expgrid_note project yes",
            f"expgrid_try python {shlex.join([python, '-c', _VERSION])}",
            'expgrid_note plain-python "$(command -v python || :)"',
            f"expgrid_try cards {shlex.join(GPU_QUERY)}" if has_gpus else "",
            f'[ "${{EXPGRID_ATTEMPT:-1}}" = 1 ] || : >"$expgrid_out/{AGAIN}"',
            "expgrid_note end yes\n",
        ]
    )
