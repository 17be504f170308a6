"""A project whose records the test writes itself, which costs no `snakemake` and no waiting."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from expgrid.backends.registry import backend_named
from expgrid.control.preparation import Preparer
from expgrid.grid.load import Source
from expgrid.plan import project as projects
from harness.project import Project

HOUR = 3600
TAGGERS = """
    axes: {lang: [de, es, eu]}
    replicas: 3
    experiments:
      base: {params: {model: base}}
      net: {params: {model: net}}
    stages:
      train: {command: "train {lang} {args}", resources: {gpus: 1}}
      eval: {command: "evaluate {train}"}
    report: {metric: acc}
"""
# What a shell, a terminal, Rich, HTML, DOT, Markdown, LaTeX or a spreadsheet would act on.
HOSTILE = [
    "<img src=x onerror=alert(1)>",
    "[bold]a[/red]",
    "a|b *c* _d_ `e` ~~f~~ &amp; $g$",
    r"\input{x} 5% #1 ^ \N {{ 7*7 }}",
    '=HYPERLINK("x")',
    "[1] -- !`",
    "\x1b[2J\x07\u202eabc",
    "中文 عربي čœą",
]


def require(program):
    """The path of a program that CI must have, and other machines may lack."""
    if not (path := shutil.which(program)):
        if os.environ.get("CI"):
            pytest.fail(f"{program} is not installed")
        pytest.skip(f"{program} is not installed")
    return path


def compile_latex(body, folder):
    """Returns the log."""
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (folder / "t.tex").write_text("\n\n".join([preamble, body, r"\end{document}"]))
    command = [
        require("pdflatex"),
        "-interaction=nonstopmode",
        "-halt-on-error",
        "-no-shell-escape",
    ]
    done = subprocess.run([*command, "t.tex"], cwd=folder, capture_output=True, timeout=120)
    log = done.stdout.decode(errors="replace")
    assert done.returncode == 0, log[-2000:]
    assert (folder / "t.pdf").stat().st_size
    return log


class Staged(Project):
    def __init__(self, root, grid):
        super().__init__(root)
        self.grid(grid)

    def open(self):
        with contextlib.chdir(self.root):
            return projects.Project(Source.find(None), projects.Options())

    def finish(self, pattern="*", metrics=None, **how):
        """`metrics` is a mapping, the text of metrics.json, or a function of the run for either."""
        self._stage(pattern, "done", metrics=metrics, **how)

    def fail(self, pattern, stderr="", reason="exit", detail="exit status 1", **how):
        how.setdefault("exit_code", 1)
        self._stage(pattern, "failed", stderr=stderr, reason=reason, detail=detail, **how)

    def keep_running(self, pattern, **how):
        self._stage(pattern, "running", **how)

    def submit(self, pattern):
        """As to Slurm. The test supplies the scheduler's answers."""
        for unit in self._prepared(pattern):
            submission = {"backend": "slurm", "token": "t", "id": "77", "time": time.time()}
            unit.execution.save_submission(submission | {"is_chained": False})

    def _prepared(self, pattern):
        """The unfinished units that match, in the order in which they would run."""
        project = self.open()
        plan = project.plan(ask_schedulers=False)
        preparer = Preparer(project, plan)
        can_start = (j for j in plan.units if j.state == "waiting" or (j.trainers and not j.stored))
        units = [unit for unit in can_start if fnmatchcase(str(unit), pattern)]
        assert units, f"{pattern} matches no waiting task"
        for unit in units:
            assert all(need.summary for need in unit.needs), f"{unit} needs an unstarted task"
            preparer.prepare(unit, backend_named("other"))
            os.makedirs(unit.execution.out, exist_ok=True)
        return units

    def _stage(self, pattern, state, *, metrics=None, stdout="", stderr="", **how):
        """`files` holds further ones under {dir}, by name."""
        files = {f"out/{name}": content for name, content in how.pop("files", {}).items()}
        reason, detail = how.pop("reason", None), how.pop("detail", "")
        seconds = how.pop("seconds", HOUR)
        for unit in self._prepared(pattern):
            execution, run = unit.execution, unit.task.runs[0]
            attempt = {
                "host": "node1",
                "gpus": [str(n) for n in range(unit.task.resources().gpus)],
                "job": None,
                "job_id": None,
                "started": time.time() - seconds,
                "ended": None,
                "outcome": None,
                "scripts": {},
                "log_offsets": {"stdout.log": 0, "stderr.log": 0},
                "process": None,
            } | how
            if state == "running":
                lease = execution.lease()
                lease.take_from(lease.holder())
            else:
                attempt.update(ended=attempt["started"] + seconds, outcome=reason or "done")
            contents = {"out/metrics.json": metrics, "stdout.log": stdout, "stderr.log": stderr}
            for name, content in (contents | files).items():
                content = content(run) if callable(content) else content
                if content not in (None, ""):
                    text = content if isinstance(content, str) else json.dumps(content)
                    Path(execution.file(name)).parent.mkdir(parents=True, exist_ok=True)
                    Path(execution.file(name)).write_text(text)
            record = execution.record()
            record.update(state=state, reason=reason, detail=detail, attempts=1, history=[attempt])
            Path(execution.file("record.json")).write_text(json.dumps(record))
            if state == "done":
                execution.stamp()


def hostile_project(root):
    """With such text as the values of an axis, a metric's name, a GPU type and a log."""
    grid = {
        "axes": {"text": HOSTILE},
        "replicas": 2,
        "experiments": {"_a_": {"params": {"p": "=1+1"}}, "b": {"sweep": {"p": ["<i>", "%&"]}}},
        "stages": {
            "train": {
                "command": "train {text} {p}",
                "resources": {"gpus": 1, "gpu_type": '</td>"]\\N`&'},
            }
        },
        "report": {"metric": "<b>f_1</b> 100%", "select_on": "dev"},
    }
    staged = Staged(root, json.dumps(grid))
    staged.fail("train/b_p-_i_.*img*.1", stderr="\n".join(HOSTILE[-5:-1] + HOSTILE[:1]))
    staged.finish("*", lambda run: {"<b>f_1</b> 100%": len(run.variant) + run.replica, "dev": 1})
    return staged
