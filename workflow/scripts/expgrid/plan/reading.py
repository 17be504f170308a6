"""A plan for someone who only reads the results, and may have neither the code nor the data."""

from __future__ import annotations

from expgrid.gc_pause import gc_paused
from expgrid.grid.load import Grid
from expgrid.plan.inventory import take_inventory
from expgrid.plan.plan import Plan
from expgrid.store.folder import Store


@gc_paused()
def read_plan(grid: Grid) -> Plan:
    """Of a grid that is for reading. It writes nothing, and asks no scheduler."""
    inventory = take_inventory(Store(grid.results), ask_schedulers=False)
    for key, found in inventory.items():
        if found.status and found.summary and found.summary.state == "running":
            inventory[key] = found.reread()  # its lease tells what the scheduler would
    return Plan(grid, inventory)
