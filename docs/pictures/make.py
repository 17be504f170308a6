"""Draw the README's pictures: python docs/pictures/make.py [FOLDER]

They show expgrid's real output for an invented grid, whose records are written here.
"""

import io
import json
import os
import random
import sys
import tempfile
import time
from contextlib import chdir
from html import escape
from pathlib import Path
from unittest.mock import patch

from rich.console import Console
from rich.text import Text

from expgrid.backends.registry import backend_named
from expgrid.control.preparation import Preparer
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project
from expgrid.plan.unit import Unit
from expgrid.report.dag.drawing import as_picture
from expgrid.report.dag.fold import fitting_coordinates, fold
from expgrid.report.overview.screen import Room, Screen
from expgrid.store.launch_lock import launch_lock
from expgrid.store.record_schema import Attempt

GRID = """
axes:
  lang: [ar, cs, de, en, es, eu, fi, fr, he, hi, id, ja, ko, nl, pl, pt, ru, tr, ur, zh]
replicas: 5
experiments:
  crf: {params: {model: crf}}
  bilstm: {params: {model: bilstm}}
  mbert: {params: {model: mbert}}
  xlmr: {params: {model: xlmr}, sweep: {lr: [1e-5, 3e-5]}}
  mt5: {params: {model: mt5}}
overrides:
  - {when: {experiment: crf}, resources: {train: {gpus: 0}}}
  - {when: {experiment: mt5}, resources: {train: {gpus: 2}}}
stages:
  prepare: {per: [lang], command: "prepare {lang} {dir}"}
  train: {command: "train {prepare} {dir} --seed {seed} {args}", resources: {gpus: 1}}
  eval: {command: "evaluate {train} > {dir}/metrics.json"}
report: {metric: test_upos, select_on: dev_upos}
"""
MINUTES_AND_SCORE = {
    "crf": (4, 91.0),
    "bilstm": (11, 93.2),
    "mbert": (19, 95.1),
    "xlmr": (26, 96.0),
    "mt5": (48, 96.2),
}
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.95 GiB"
NO_TOKENIZER = "ModuleNotFoundError: No module named 'fugashi'"
FAILURES = {
    **{f"mt5.de.{n}": ("gpu-oom", "ran out of GPU memory", OUT_OF_MEMORY) for n in (1, 3)},
    **{f"mbert.ja.{n}": ("exit", "exit status 1", NO_TOKENIZER) for n in range(5)},
}
RUNNING = ("xlmr_lr-1e-5.ko.3", "xlmr_lr-3e-5.ko.2", "mt5.fi.3", "mbert.nl.4")
QUEUED = ("mt5.fi.4",)
COLUMNS = 114
COLOURS = {1: "#ff7b72", 2: "#56d364", 3: "#e3b341", 5: "#d2a8ff", 12: "#79c0ff"}


def write_records(project: Project) -> None:
    """Each variant has come as far as one of its tasks that is running."""
    plan, chance = project.plan(), random.Random(0)
    preparer, ends = Preparer(project, plan), [time.time() - 35 * 3600] * 4
    names = [run.name for run in project.grid.runs]
    stops = {name.split(".")[0]: names.index(name) for name in RUNNING}
    for unit in sorted(plan.units, key=lambda unit: unit.task.runs[0].axes["lang"]):
        stage, run = unit.task.stage.name, unit.task.runs[0]
        is_live = stage == "train" and run.name in (*RUNNING, *QUEUED)
        is_reached = names.index(run.name) < stops.get(run.variant, len(names))
        if not (is_live or is_reached) or (stage == "eval" and run.name in FAILURES):
            continue
        preparer.prepare(unit, backend_named("other"))
        minutes, score = MINUTES_AND_SCORE[run.experiment]
        seconds = 60 * (minutes if stage == "train" else 0.5) * chance.uniform(0.8, 1.2)
        slot = RUNNING.index(run.name) if run.name in RUNNING else ends.index(min(ends))
        if is_live:
            start(unit, slot, time.time() - seconds / 2)
            continue
        score += random.Random(run.axes["lang"]).uniform(-6, 2) + chance.gauss(0, 0.25)
        finish(unit, attempt(unit, slot, ends[slot]), seconds, score)
        ends[slot] += seconds


def attempt(unit: Unit, slot: int, started: float) -> Attempt:
    return {
        "host": f"node{slot + 1}",
        "gpus": [str(n) for n in range(unit.task.resources().gpus)],
        "mem": None,
        "job": None,
        "job_id": str(48210 + slot),
        "started": started,
        "ended": None,
        "outcome": None,
        "exit_code": None,
        "git": None,
        "scripts": {},
        "log_offsets": {"stdout.log": 0, "stderr.log": 0},
        "process": None,
    }


def start(unit: Unit, slot: int, started: float) -> None:
    record, lease = unit.execution.record(), unit.execution.lease()
    assert record
    lease.take_from(lease.holder())
    if unit.task.name in QUEUED:
        record["detail"] = "waiting for 2 GPUs"
    else:
        record.update(state="running", attempts=1, history=[attempt(unit, slot, started)])
    unit.execution.save(record)


def finish(unit: Unit, last: Attempt, seconds: float, score: float) -> None:
    record, stage = unit.execution.record(), unit.task.stage.name
    assert record
    last.update(ended=last["started"] + seconds, outcome="done")
    record.update(state="done", attempts=1, history=[last])
    os.mkdir(unit.execution.out)
    if stage == "train" and unit.task.name in FAILURES:
        reason, detail, message = FAILURES[unit.task.name]
        last.update(outcome=reason, host=f"node{unit.task.runs[0].replica + 1}", job_id=None)
        record.update(state="failed", reason=reason, detail=detail)
        Path(unit.execution.file("stderr.log")).write_text(f"{message}\n")
    elif stage == "eval":
        metrics = {"dev_upos": score + 0.3, "test_upos": score}
        Path(unit.execution.out, "metrics.json").write_text(json.dumps(metrics))
    unit.execution.save(record)


def terminal_picture(lines: list[Text]) -> str:
    """Rich's own export loads a web font, which an image in a README may not."""
    console, texts = Console(file=io.StringIO()), []
    for row, line in enumerate(lines):
        column = 0
        for text, style, _ in Text.assemble(line).render(console):
            colour = COLOURS[style.color.number] if style and style.color else None
            look = f' fill="{colour}"' if colour else ""
            look += ' fill="#8b949e"' if style and style.dim else ""
            look += ' font-weight="bold"' if style and style.bold else ""
            if words := text.strip():
                x = 16 + 8 * (column + text.index(words))
                place = f'x="{x}" y="{28 + 18 * row}" textLength="{8 * len(words)}"'
                texts.append(f"<text {place}{look}>{escape(words)}</text>")
            column += len(text)
    width, height = 32 + 8 * COLUMNS, 28 + 18 * len(lines)
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}"'
        ' font-family="Menlo, Consolas, DejaVu Sans Mono, monospace" font-size="13.3"'
        ' fill="#e6edf3" xml:space="preserve">\n'
        '<rect width="100%" height="100%" rx="8" fill="#161b22"/>\n'
        + "\n".join(texts)
        + "\n</svg>\n"
    )


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.mkdir("config")
        Path("config/config.yaml").write_text(GRID)
        project = Project(Source.find(None), Options())
        write_records(project)
        plan = project.plan()
        with (
            patch("expgrid.store.processes.hostname", lambda: "login1"),
            launch_lock(project.store),
        ):
            lines = Screen(plan, project.grid.tasks).lines(COLUMNS, Room(10, 10, 4, 1))
        (folder / "status.svg").write_text(terminal_picture([Text("$ expgrid status"), *lines]))
        nodes = fold(plan.units, fitting_coordinates(project.grid, plan.units))
        (folder / "dag.svg").write_bytes(as_picture(nodes, "svg"))


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else Path(__file__).parent).resolve())
