"""expgrid import"""

from __future__ import annotations

import os
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

from expgrid.cli.scaffold import is_untouched_starter
from expgrid.errors import UserError
from expgrid.grid.locations import Locations
from expgrid.importers import batches, commands, grid_text, json_jobs, scripts
from expgrid.importers.draft import Request
from expgrid.importers.sources import recognise
from expgrid.quantities import count, parse_duration, parse_memory

_CONVERTERS = {
    "batches": batches.convert,
    "json": json_jobs.convert,
    "commands": commands.convert,
    "scripts": scripts.convert,
}
_FORMAT_OF_OPTION = {
    "seed_option": "batches",
    "entry": "json",
    "style": "json",
    "finished_file": "scripts",
    "finished_text": "scripts",
}
_RESOURCES = ("gpus", "cpus", "mem", "time")


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Run it in the project folder. The job files are only read."
    parser.add_argument(
        "source",
        type=Path,
        metavar="SOURCE",
        help="a batches.py (it is Python, so it is executed), a folder of JSON jobs, a text file "
        "with one command a line, or a batch script or a folder of them",
    )
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="FILE", help="write the grid to this new file")
    add("--format", choices=_CONVERTERS, help="what SOURCE is, if that is not plain to see")
    add("--first", type=_whole(1), metavar="N", help="only the first N jobs")

    add = parser.add_argument_group("what each job gets, over any #SBATCH lines").add_argument
    add(
        "--gpus",
        type=_whole(0),
        metavar="N",
        help="default: 1, but none if #SBATCH lines ask for none",
    )
    add("--cpus", type=_whole(1), metavar="N", help="default: the site's per_gpu")
    add("--mem", type=_checked(parse_memory), help="such as 32G; default: the site's per_gpu")
    add("--time", type=_checked(parse_duration), help="default: batches.py 92h, scripts 3h")
    add("--slices", type=_whole(1), metavar="N", help="default: scripts 5, others 1")

    add = parser.add_argument_group("a batches.py").add_argument
    add("--seed-option", metavar="NAME", help="pass the replica's number to train.sh as --NAME N")

    add = parser.add_argument_group("JSON jobs").add_argument
    add(
        "--entry",
        metavar="COMMAND",
        help="what comes before a job's arguments; default: python3 main.py, for Hydra followed by "
        "hostname={host} gpu_id={gpu_ids}",
    )
    add("--style", choices=("hydra", "options"), help="key=value (the default), or --key value")

    add = parser.add_argument_group(
        "shell scripts that may exit 0 before they have finished",
        "Such a script gets another slice unless:",
    ).add_argument
    add(
        "--finished-file",
        metavar="PATH",
        help="PATH exists; {experiment} is its name with no ending",
    )
    add("--finished-text", metavar="TEXT", help="it has printed TEXT")


def run(arguments: Namespace) -> None:
    source: Path = arguments.source
    output: Path | None = arguments.output
    if output and os.path.lexists(output) and not is_untouched_starter(output):
        raise UserError(f"{output}: is already there; remove it, or choose another name")
    if not source.exists():
        raise UserError(f"{source}: not found; name a job file, or a folder of them")
    options = {key: getattr(arguments, key) for key in _FORMAT_OF_OPTION}
    kind = arguments.format or recognise(source)
    for key, owner in _FORMAT_OF_OPTION.items():
        if options[key] is not None and owner != kind:
            problem = f"--{key.replace('_', '-')} is for --format {owner}, and this is {kind}"
            raise UserError(f"{source}: {problem}; leave it out, or pass --format {owner}")
    resources = {key: value for key in _RESOURCES if (value := getattr(arguments, key))}
    first = arguments.first and int(arguments.first)

    draft = _CONVERTERS[kind](Request(source, resources, first, arguments.slices, **options))
    draft, grid = grid_text.choose(draft, source)
    text = grid.document.text
    if output:
        _write_new(output, text)
        print(f"Wrote {count(len(grid.runs), 'run')} to {output}. To run them:")
        is_the_projects = output.resolve() == Path(Locations.of(Path.cwd()).grid).resolve()
        flag = "" if is_the_projects else f" --configfile {shlex.quote(str(output))}"
        print(f"  snakemake{flag}")
    else:
        sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()
    for warning in (*draft.warnings, *grid_text.repeats(grid)):
        print(f"warning: {warning}", file=sys.stderr)


def _write_new(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("w" if is_untouched_starter(path) else "x", encoding="utf-8")
    try:
        with file:
            file.write(text)
    except OSError as error:  # a grid that is cut short may still be valid
        path.unlink()
        raise OSError(error.errno, error.strerror, str(path)) from None


def _whole(least: int) -> Callable[[str], str]:
    def check(text: str) -> str:
        if not re.fullmatch(r"[0-9]{1,9}", text) or int(text) < least:
            raise ArgumentTypeError(f'found "{text}"; write a whole number from {least}')
        return str(int(text))

    return check


def _checked(parse: Callable[[str], object]) -> Callable[[str], str]:
    def check(text: str) -> str:
        try:
            parse(text)
        except ValueError as error:
            raise ArgumentTypeError(str(error)) from None
        return text

    return check
