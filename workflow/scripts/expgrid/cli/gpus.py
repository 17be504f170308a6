"""expgrid gpus"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from expgrid.backends.registry import THIS_MACHINE, backend_named, sections
from expgrid.gpus.overview import HostView, lines, rows
from expgrid.plan.options import Options
from expgrid.sites.load import choose_site


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It shows the site's pool if there is one, and otherwise this machine."
    parser.add_argument("--local", action="store_true", help="this machine, even with a pool")
    parser.add_argument("--json", action="store_true", help="print a list with an entry per GPU")
    parser.add_argument("--config", nargs="+", default=[], metavar="site=NAME", help="the site")
    parser.add_argument("--configfile", metavar="FILE", help="accepted, but no grid is needed")


def run(arguments: Namespace) -> int:
    options = Options.parse(dict(entry.partition("=")[::2] for entry in arguments.config))
    site = choose_site(Path.cwd(), options.site)

    def hosts_of(name: str) -> list[HostView]:
        sites = [site.for_backend(name, stage) for stage in ["", *site.site.stages]]
        return backend_named(name).gpu_hosts(sites)

    others = [] if arguments.local else [name for name in sections() if name != THIS_MACHINE]
    views = [view for name in others for view in hosts_of(name)] or hosts_of(THIS_MACHINE)
    found = [row for view in views for row in rows(view)]
    if arguments.json:
        print("[" + ",\n ".join(map(json.dumps, found)) + "]")
    else:
        print("\n".join(lines(found)))
    return int(all(view.fault for view in views))
