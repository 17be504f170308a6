"""expgrid accept"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from contextlib import nullcontext

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.plan.changes import carry_over
from expgrid.quantities import count
from expgrid.report.links_and_tables import refresh_links_and_tables
from expgrid.store.launch_lock import launch_lock


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Tasks downstream of TASKS are kept too, unless they were edited themselves."
    add_patterns(parser)
    parser.add_argument("-n", "--dry-run", action="store_true", help="only list what would be kept")
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    harmless = set(chosen_tasks(project, arguments))
    with nullcontext() if arguments.dry_run else launch_lock(project.store):
        plan = project.plan()
        carried = carry_over(plan, harmless)
        for item in carried:
            if not arguments.dry_run:
                task = item.unit.task
                project.store.accept(item.result.execution, task.version, task.definition)
            print(f"{item.unit}: {item.change}")
        if carried and not arguments.dry_run:
            refresh_links_and_tables(project)
    print(f"{'Would keep' if arguments.dry_run else 'Kept'} {count(len(carried), 'result')}.")
    if live := sum(unit.is_live and unit.task in harmless for unit in plan.units):
        print(f"{count(live, 'live task')} left alone; cancel them to keep their older results.")
