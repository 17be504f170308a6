"""How a node starts the supervisors of a team's members."""

from __future__ import annotations

import subprocess
from collections.abc import Sequence
from typing import NamedTuple

from expgrid.runner import command_line
from expgrid.store.team import Member

CLAIM_VARIABLE = "EXPGRID_CLAIM"
"""The descriptor of a claim on GPUs that has been made for the member."""


class Started(NamedTuple):
    process: subprocess.Popen[bytes]
    members: Sequence[Member]


def member_line(members: Sequence[Member], token: str) -> list[str]:
    """Of several members, each process takes the one of its `Node.rank`."""
    folders = (member.execution.path for member in members)
    return [*command_line.python_line("expgrid.runner.team"), token, *folders]
