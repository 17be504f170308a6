"""expgrid reset"""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from expgrid.cli.common import add_patterns, add_project_options, chosen_tasks, open_project
from expgrid.report.views import refresh_views
from expgrid.store.controller import control
from expgrid.units import count


def configure(parser: ArgumentParser) -> None:
    parser.epilog = "Nothing is deleted: the old folders stay until `expgrid gc --yes`."
    add_patterns(parser, required=True)
    add_project_options(parser)


def run(arguments: Namespace) -> None:
    project = open_project(arguments)
    tasks = chosen_tasks(project, arguments)
    with control(project.store):
        before = project.plan()
        jobs = dict.fromkeys(before.job(member) for task in tasks for member in task.team or [task])
        for job in jobs:
            finished = [found for found in before.executions_of(job.task) if not found.is_live]
            for found in finished:
                project.store.retire(found.execution, job.task.version)
            if job.is_live:
                print(f"{job}: is {job.state}, and left alone; cancel it first")
            elif finished:
                print(f"{', '.join(map(str, job.tasks))}: reset")
        after = refresh_views(project)
    undone = [j for j in before.jobs if j.state == "done" and after.job(j.task).state != "done"]
    downstream = sum(job not in jobs for job in undone)
    print(f"{count(len(undone), 'finished task')} will run again, {downstream} of them downstream.")
