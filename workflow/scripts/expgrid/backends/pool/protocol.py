"""How scripts for a host are written, and how they answer.

They answer in tagged lines and end with a mark: neither a chatty profile nor ssh's exit status,
which may be the script's own, can be mistaken for an answer.
"""

from __future__ import annotations

import os
import shlex
from collections import defaultdict

from expgrid.gpus.claims import DEFAULT_CLAIMS_FOLDER

END = "expgrid:end"
_PRELUDE = rf"""
say() {{
    printf '%s\n' "$2" | while read -r line; do printf 'expgrid:%s %s\n' "$1" "$line"; done
}}
claims=${{EXPGRID_CLAIMS:-{DEFAULT_CLAIMS_FOLDER}}}
echo
"""

Answer = defaultdict[str, list[str]]
"""The lines that a script gave to `say`, by tag."""


def quote_path(path: str) -> str:
    """One word for the host's shell, in which a leading ~ is the home folder there."""
    if path == "~" or path.startswith("~/"):
        return '"$HOME"' + shlex.quote(path[1:])
    return shlex.quote(path)


def framed(script: str) -> str:
    """The shell runs nothing before the closing brace, so a cut-off script does nothing."""
    return f"{{{_PRELUDE}{script}\necho {END}\n}} </dev/null\n"


def parse_answer(text: str) -> Answer | None:
    """None unless the script reached its end."""
    if f"{END}\n" not in text:
        return None
    answer: Answer = defaultdict(list)
    for line in text.split("\n"):
        if line.startswith("expgrid:"):
            tag, _, content = line.removeprefix("expgrid:").partition(" ")
            if content:
                answer[tag].append(content)
    return answer


def shell_source(name: str) -> str:
    """Without comments, since it travels on every call and shows in process lists."""
    with open(os.path.join(os.path.dirname(__file__), name)) as file:
        return "".join(line for line in file if not line.lstrip().startswith("#"))
