"""Read the command line, and run the subcommand.

Each subcommand is a module of this package with `configure(parser)` and `run(arguments)`. Only
the one that is asked for is imported.
"""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout
from importlib import import_module
from keyword import iskeyword

from expgrid.errors import UserError, describe
from expgrid.gc_pause import gc_paused
from expgrid.inert import InertStream

COMMANDS = {
    "init": "make a project in a new folder or an existing repository, or choose its grid",
    "check": "validate the grid and the site, and say what a launch would do",
    "doctor": "try a cluster with one tiny job for each kind of request, and say what to mend",
    "run": "run one task at this terminal, in a scratch folder, to try or debug it",
    "status": "show what is done, running and failed",
    "logs": "print what tasks wrote to standard output and standard error",
    "table": "print metrics as a table, and rewrite results/tables",
    "methods": "print a paper's appendix: values tried, seeds, failures, compute and releases",
    "plot": "draw learning curves, or a metric against a parameter",
    "dag": "draw the grid, coloured by state",
    "gpus": "show each GPU of this machine or the pool, and who holds it",
    "reload": "have the live launch take up the edited grid and site files",
    "cancel": "stop queued and running tasks",
    "diff": "show how the code has changed since results were made",
    "reset": "retire results, so that they run again in empty folders",
    "remake": "have results that lost their files made again, keeping what was built on them",
    "accept": "declare an edit harmless, and keep the results from before it",
    "gc": "list results that no run uses, and delete them with --yes",
    "import": "turn another launcher's job files into a grid file",
}


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else list(argv)
    parser = argparse.ArgumentParser(
        prog="expgrid", description="Look at and manage a grid. To run it: snakemake"
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version")
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)
    # --configfile is as welcome before the command as after it.
    if (position := next((i for i, word in enumerate(argv) if word in COMMANDS), 0)) > 0:
        argv = [*argv[position:], *argv[:position]]
    for name, purpose in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=purpose, description=purpose)
        if argv[:1] == [name]:
            with gc_paused():
                module = import_module(f"{__package__}.{name}{'_' if iskeyword(name) else ''}")
            module.configure(subparser)
            subparser.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    with redirect_stdout(InertStream(sys.stdout)), redirect_stderr(InertStream(sys.stderr)):
        return _run(arguments)


def _run(arguments: argparse.Namespace) -> int:
    try:
        status: int = arguments.run(arguments) or 0
        sys.stdout.flush()
    except BrokenPipeError:  # | head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (UserError, OSError) as error:
        print(describe(error), file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return status


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"expgrid {version('expgrid')}")
        parser.exit()
