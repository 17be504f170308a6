"""How the logs of an attempt on several hosts say which one spoke."""

from __future__ import annotations

import re
from collections.abc import Sequence


def label(host: str) -> str:
    return f"[{host}] "


def unlabelled(log: str, hosts: Sequence[str]) -> str:
    labels = "|".join(re.escape(label(host)) for host in hosts)
    return re.sub(f"^(?:{labels})", "", log, flags=re.MULTILINE) if hosts else log
