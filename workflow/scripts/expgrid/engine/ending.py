"""Python takes half a second to take Snakemake's modules apart, a quarter of a short launch."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path
from typing import Any

from expgrid import bundled
from expgrid.gc_pause import skip_collections_at_exit
from expgrid.snakefile import for_a_project


def hasten_exit(workflow: Any) -> None:
    """Not if the workflow holds any code of the user's, which may count on being finalised."""
    with suppress(OSError, ValueError):
        shipped = Path(bundled("workflow"))
        ours = [for_a_project(), *map(Path.read_text, shipped.glob("rules/*.smk"))]
        ours.append((shipped / "Snakefile").read_text())
        paths = (Path(file.get_path_or_uri(secret_free=True)) for file in workflow.included)
        if all(path.read_text() in ours for path in paths):
            skip_collections_at_exit()
