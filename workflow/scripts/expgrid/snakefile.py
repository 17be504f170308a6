"""The Snakefile that `expgrid init` writes."""

from __future__ import annotations

import re
from pathlib import Path

from expgrid import bundled


def for_a_project() -> str:
    """The rules stay in the installed package, so that upgrading expgrid upgrades them."""
    text = Path(bundled("workflow/Snakefile")).read_text()
    text = re.sub(r'include: "(.+)"', r'include: bundled("workflow/\1")', text)
    return f"from expgrid import bundled\n\n{text}"
