"""The files of the code archive that no remaining execution refers to."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from expgrid.plan.inventory import ExecutionState
from expgrid.plan.plan import Plan
from expgrid.store import files
from expgrid.store.code_archive import CodeArchive, listings_of


def unused_code(plans: Sequence[Plan], deleted: Collection[ExecutionState]) -> list[str]:
    """Their paths. There are none while a task is live: it may be counting on any of them."""
    store, gone = plans[0].store, set(deleted)
    kept = [found for found in plans[0].inventory.values() if found not in gone]
    if any(found.is_live for found in kept):
        return []
    archive, keys = CodeArchive(store.results), {found.execution.key for found in kept}
    attempts = [attempt for found in kept for attempt in found.history]
    uses = {use_id for attempt in attempts for use_id in (*(attempt.code or ()), *attempt.wrote)}
    snapshots = {attempt.snapshot for attempt in attempts if attempt.snapshot}
    accepted = {
        n: a for n, a in archive.acceptances().items() if keys.intersection(a["executions"])
    }
    inputs = {item for plan in plans for task in plan.grid.tasks for item in task.inputs.items()}
    for found in kept:
        inputs.update(record["inputs"].items() if (record := found.execution.record()) else ())
        if found.state != "done":
            try:
                task = files.read_json(found.execution.file("task.json")) or {}
            except PermissionError:  # another user's, which may count on anything
                return []
            snapshots.update(filter(None, [task.get("snapshot")]))
    for acceptance in (own for stage in store.stages() for own in store.acceptances(stage)):
        inputs.update((acceptance.inputs or {}).items())

    contents = {d for use in map(archive.use, uses) if use for _, d in use.get("files", ())}
    contents.update(
        d for s in map(archive.snapshot, snapshots) if s for d, _ in s["files"].values()
    )
    contents.update(digest for own in accepted.values() for digest in own["files"].values())
    contents.update(d for item in inputs for d in (archive.listing(*item) or {}).values())
    wanted: dict[str, set[str]] = {f"inputs/{name}": set() for name in archive.ids("inputs")}
    for pattern, digest in inputs:
        wanted.setdefault(listings_of(pattern), set()).add(digest)
    wanted |= {"uses": uses, "snapshots": snapshots, "accepted": {*accepted}, "files": contents}
    return [path for kind, ids in wanted.items() for path in archive.paths_but(kind, ids)]
