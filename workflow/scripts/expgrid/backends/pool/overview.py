"""The pool's hosts, as `expgrid gpus` shows them."""

from __future__ import annotations

from collections.abc import Sequence

from expgrid.backends.pool.host_probe import read_probe
from expgrid.backends.pool.preflight import probe_now
from expgrid.backends.pool.ssh import Host
from expgrid.backends.pool.task_settings import Settings
from expgrid.gpus.choice import Policy
from expgrid.gpus.overview import HostView


def host_views(stages: Sequence[Settings]) -> list[HostView]:
    views: dict[Host, HostView] = {}
    for settings in stages:
        for name, host in settings["hosts"].items():
            allowed = settings["gpus"][name]
            if host in views:  # a GPU that any stage may take is allowed
                before = views[host].allowed
                allowed = None if before is None or allowed is None else [*before, *allowed]
            views[host] = HostView(name, allowed, Policy.of(settings))
    for host, text in probe_now(dict.fromkeys(views, "")).items():
        probe = read_probe(text)
        fault = probe.fault(needs_gpus=views[host].allowed != [])
        views[host] = views[host]._replace(gpus=probe.gpus, claims=probe.claims, fault=fault)
    return list(views.values())
