"""expgrid reload"""

from __future__ import annotations

import os
import sys
import time
from argparse import SUPPRESS, ArgumentParser, Namespace

from expgrid.cli.common import store_despite_errors
from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.store.folder import Store
from expgrid.store.lease import Lease
from expgrid.store.owners import Owners
from expgrid.store.reload_requests import Mailbox

_QUIET_SECONDS = 5
# A launch opens its mailbox at once, but NFS may hide a new file for a minute.
_OPENS_WITHIN_SECONDS, _SHOWS_WITHIN_SECONDS = 3, 60
_LAUNCH = "run snakemake, which reads the files as they are now"


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "The launch keeps its command line, --config included."
    parser.add_argument("--configfile", metavar="FILE", help="a grid other than the project's")
    parser.add_argument("--config", nargs="+", help=SUPPRESS)


def run(arguments: Namespace) -> int:
    if arguments.config:
        raise UserError("--config: a launch keeps the one that it began with; leave it out")
    source, store = Source.find(arguments.configfile), store_despite_errors(arguments)
    holder, folder = Lease(store.private).holder(), os.path.relpath(store.results)
    if not (holder.process and holder.is_beating()):
        source.read()  # a file that cannot be read may have named another folder
        raise _no_launch(store)
    who = f"process {holder.process['pid']} on {holder.process['host']}"
    mailbox, began, has_said = Mailbox(store, holder.number), time.monotonic(), False

    def on_wait() -> None:
        nonlocal has_said
        if not has_said and time.monotonic() > began + _QUIET_SECONDS:
            has_said = True
            print(f"Waiting for the launch ({who}).", file=sys.stderr)

    patience = _OPENS_WITHIN_SECONDS if holder.is_surely_beating() else _SHOWS_WITHIN_SECONDS
    while (grid := mailbox.grid()) is None:
        if not mailbox.is_attended():
            raise _no_launch(store)
        if time.monotonic() > began + patience:
            what = "a launch that is ending or is of an earlier release, or a command such as gc"
            raise UserError(f"{who} holds {folder} but cannot reload: it is {what}")
        on_wait()
        time.sleep(0.1)
    if not Owners(store, source.project).is_our_launch(()):
        whose = "is another user's or another project's, and would read their files"
        raise UserError(f"the launch in {folder} ({who}) {whose}; launch yours when it has ended")
    if arguments.configfile and grid != source.name:
        raise UserError(f"the launch in {folder} runs {grid}, and cannot switch to {source.name}")
    if (answer := mailbox.ask(on_wait)) is None:
        raise UserError(f"the launch has ended without an answer; {_LAUNCH}")
    print(*answer.lines, sep="\n", file=sys.stdout if answer.is_taken_up else sys.stderr)
    return 0 if answer.is_taken_up else 1


def _no_launch(store: Store) -> UserError:
    problem = f"no launch is using {os.path.relpath(store.results)}"
    if not os.path.isdir(store.results):
        problem += ", which does not exist (a live launch keeps the folder that it began with)"
    return UserError(f"{problem}; {_LAUNCH}")
