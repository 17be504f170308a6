"""The options that most subcommands share."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from glob import glob

from expgrid.errors import UserError
from expgrid.grid.load import Source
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


def open_project(arguments: Namespace) -> Project:
    config = {}
    for entry in arguments.config:
        key, equals, value = entry.partition("=")
        if not equals:
            raise UserError(f'--config: "{entry}" is not KEY=VALUE; put TASKS before --config')
        config[key] = value
    options = Options.parse(config)
    try:
        return Project(Source.find(arguments.configfile), options)
    except UserError as error:
        if arguments.configfile or not (copies := glob(f"{Store('*').module_grids}/*.yaml")):
            raise
        raise UserError(f"{error}\nFor a module's grid, add: --configfile {min(copies)}") from None


def chosen_tasks(project: Project, arguments: Namespace) -> list[Task]:
    tasks = select_tasks(project.grid.tasks, arguments.patterns)
    return [task for task in tasks if project.is_selected(task)]
