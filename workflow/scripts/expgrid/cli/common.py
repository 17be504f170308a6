"""The options that most subcommands share."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from glob import glob

from expgrid.errors import UserError
from expgrid.grid.load import Source
from expgrid.grid.locations import DEFAULT_GRID
from expgrid.grid.tasks import Task
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.plan.selection import select_tasks
from expgrid.store.folder import Store


def add_project_options(parser: ArgumentParser) -> None:
    parser.add_argument("--configfile", metavar="FILE", help="a grid other than the project's")
    parser.add_argument(
        "--config",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help="select, site or cpu, as for snakemake",
    )


def add_patterns(parser: ArgumentParser, *, required: bool = False) -> None:
    parser.add_argument(
        "patterns",
        nargs="+" if required else "*",
        metavar="TASKS",
        help="a stage, a name or STAGE/NAME, with globs, such as 'train/mlp*'",
    )


def open_project(arguments: Namespace, *, is_for_reading: bool = False) -> Project:
    config = {}
    for entry in arguments.config:
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f'--config: "{entry}" is not KEY=VALUE; put TASKS before --config')
        config[key] = value
    options = Options.parse(config)
    try:
        return Project(Source.find(arguments.configfile), options, is_for_reading=is_for_reading)
    except UserError as error:
        if arguments.configfile or not (hint := _other_grid(error)):
            raise
        raise UserError(f"{error}\n{hint}") from None


def store_despite_errors(arguments: Namespace) -> Store:
    """A half-edited grid or a missing input must not stand between a user and their GPUs."""
    source = Source.find(arguments.configfile)
    try:
        data = source.read().data
    except UserError:
        if not source.results(None).is_dir():
            raise
        data = None
    typed = data.get("results") if isinstance(data, dict) else None
    return Store(source.results(typed if isinstance(typed, str) else None))


def _other_grid(error: UserError) -> str | None:
    """The file that was taken for the grid may be something else, such as Hydra's config."""
    if copies := glob(f"{Store('*').module_grids}/*.yaml"):
        return f"For a module's grid, add: --configfile {min(copies)}"
    is_before_init = os.path.exists(DEFAULT_GRID) and not os.path.exists("workflow/Snakefile")
    if is_before_init and str(error).startswith(DEFAULT_GRID):
        return "If that file is not meant as a grid, run: expgrid init --grid experiments.yaml"
    return None


def chosen_tasks(project: Project, arguments: Namespace) -> list[Task]:
    tasks = select_tasks(project.grid.tasks, arguments.patterns)
    return [task for task in tasks if project.is_selected(task)]
