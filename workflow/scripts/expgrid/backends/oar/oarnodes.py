"""Read oarnodes' JSON: which hosts exist, and which of their GPUs are free."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from expgrid.backends.answers import Unreachable
from expgrid.backends.oar.oarstat import ask
from expgrid.backends.oar.oarsub import among_hosts, sql_list

Layout = dict[str, dict[str, set[str]]]
"""The resource ids of each GPU of each host. A GPU is often several resources, one per core."""

# In SQL, because OAR 3's oarnodes does not say which resources have a job.
_UNASSIGNED = (
    "resource_id NOT IN"
    " (SELECT resource_id FROM assigned_resources WHERE assigned_resource_index = 'CURRENT')"
)


def is_named(address: str, name: str) -> bool:
    return address == name or address.startswith(f"{name}.")


def read_layout(names: Sequence[str], device_property: str) -> Layout:
    """The hosts with these names, to which OAR may have added a domain."""
    where = " OR ".join(f"network_address LIKE {sql_list([name + '%'])}" for name in names)
    layout: Layout = {}
    for resource, row in _resources(where).items():
        if any(is_named(row["network_address"], name) for name in names):
            gpus = layout.setdefault(row["network_address"], {})
            if (gpu := row.get(device_property, row.get("gpu"))) not in (None, ""):
                gpus.setdefault(str(gpu), set()).add(resource)
    return layout


def read_free_resources(hosts: Sequence[str]) -> set[str]:
    return {
        resource
        for resource, row in _resources(f"{among_hosts(hosts)} AND {_UNASSIGNED}").items()
        if row.get("state") == "Alive" and row.get("drain") != "YES" and not row.get("jobs")
    }


def _resources(where: str) -> dict[str, dict[str, Any]]:
    answer = ask(["oarnodes", "--json", f"--sql={where}"]) or []
    try:
        rows = answer.values() if isinstance(answer, dict) else answer  # OAR 3 prints a list
        return {str(r.get("resource_id") or r["id"]): r for r in rows if r["network_address"]}
    except (AttributeError, LookupError, TypeError):
        raise Unreachable("oarnodes' answer is not a table of resources") from None
