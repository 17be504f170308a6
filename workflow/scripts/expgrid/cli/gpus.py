"""expgrid gpus"""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from expgrid.backends.pool.inspection import survey_now
from expgrid.backends.pool.site import resolve
from expgrid.errors import UserError
from expgrid.gpus import claims
from expgrid.gpus.choice import Policy
from expgrid.gpus.overview import HostView, lines, rows
from expgrid.gpus.probe import ProbeError, probe
from expgrid.pool.ssh import Host
from expgrid.pool.survey import read_survey
from expgrid.project import Options
from expgrid.sites.load import ChosenSite, choose_site
from expgrid.store.processes import hostname


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "It shows the site's pool if there is one, and otherwise this machine."
    parser.add_argument("--local", action="store_true", help="this machine, even with a pool")
    parser.add_argument("--json", action="store_true", help="print a list with an entry per GPU")
    parser.add_argument("--config", nargs="+", default=[], metavar="site=NAME", help="the site")
    parser.add_argument("--configfile", metavar="FILE", help="accepted, but no grid is needed")


def run(arguments: Namespace) -> int:
    options = Options.parse(dict(entry.partition("=")[::2] for entry in arguments.config))
    site = choose_site(Path.cwd(), options.site)
    views = ([] if arguments.local else _pool(site)) or [_this_machine(site)]
    found = [row for view in views for row in rows(view)]
    if arguments.json:
        print("[" + ",\n ".join(map(json.dumps, found)) + "]")
    else:
        print("\n".join(lines(found)))
    return int(all(view.fault for view in views))


def _pool(site: ChosenSite) -> list[HostView]:
    views: dict[Host, HostView] = {}
    for stage in ["", *site.site.stages]:
        settings = resolve(site, stage, str(Path.cwd()))
        policy = Policy.of(settings)
        for name, host in settings["hosts"].items():
            allowed = settings["gpus"][name]
            if host in views:  # a GPU that any stage may take is allowed
                before = views[host].allowed
                allowed = None if before is None or allowed is None else [*before, *allowed]
            views[host] = HostView(name, allowed, policy)
    for host, text in survey_now(dict.fromkeys(views, "")).items():
        survey = read_survey(text)
        fault = survey.fault(needs_gpus=views[host].allowed != [])
        views[host] = views[host]._replace(gpus=survey.gpus, claims=survey.claims, fault=fault)
    return list(views.values())


def _this_machine(site: ChosenSite) -> HostView:
    local = site.site.local
    try:
        gpus = probe()
    except ProbeError as error:
        raise UserError(f"{error}; run this on a GPU server, or give the site a pool") from None
    with claims.deciding():
        held = claims.live_claims()
    allowed = local.allowed_gpus()
    return HostView(hostname(), allowed, Policy(local.free, local.free_below), gpus, held)
