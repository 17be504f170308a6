"""python benchmarks/reading.py: what large metrics files cost, for docs/performance.md.

It needs the git history, for release 0.1, which it runs beside this checkout, and GNU time.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

CHECKOUT = Path(__file__).resolve().parents[1]
RELEASE = "b8a1001"
FILES, MEGABYTES = 30, 1.4
GRID = """
replicas: 3
experiments: {{a: {{sweep: {{lr: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10]}}}}}}
stages: {{train: {{command: "true {{lr}}", metrics: {name}}}}}
"""
TABLE = ["-c", "import sys; from expgrid.cli import main; sys.exit(main())", "table"]
CURVES = ["-c", "import expgrid; assert len(expgrid.load().curves) > 1000"]

Rows = list[dict[str, float]]


class Form(NamedTuple):
    name: str
    write: Callable[[Rows], str]
    has_curves: bool = True


class Cost(NamedTuple):
    cpu: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.cpu:.1f} s, {self.peak_mb:,.0f} MB"


def _json(**parts: object) -> str:
    return json.dumps({"accuracy": 0.5, **parts})


def _csv(rows: Rows) -> str:
    return "".join(f"{','.join(map(str, row))}\n" for row in (rows[0], *map(dict.values, rows)))


FORMS = {
    "a score per example": Form(
        "m.json", lambda rows: _json(scores={f"id{r['step']}": r["loss"] for r in rows}), False
    ),
    "an object per step": Form("m.json", lambda rows: _json(log={r["step"]: r for r in rows})),
    "`trainer_state.json`": Form("m.json", lambda rows: _json(log_history=rows)),
    "JSON Lines": Form("m.jsonl", lambda rows: "".join(f"{json.dumps(r)}\n" for r in rows)),
    "CSV": Form("m.csv", _csv),
}
GROWN = ("a score per example", "`trainer_state.json`")


def text_of(form: Form, megabytes: float) -> str:
    def rows(how_many: int) -> Rows:
        draw = random.Random(0).random
        return [{"step": n, "loss": draw(), "lr": draw(), "norm": draw()} for n in range(how_many)]

    return form.write(rows(int(megabytes * 1e6 * 20_000 / len(form.write(rows(20_000))))))


def run(source: Path, project: Path, arguments: list[str]) -> Cost:
    shutil.rmtree(project / "results/tables", ignore_errors=True)
    environment = os.environ | {"PYTHONPATH": str(source / "workflow/scripts")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    # A child of this process would start with its peak of memory.
    timed = ["/usr/bin/time", "-f", "%U %S %M", sys.executable, *arguments]
    done = subprocess.run(timed, cwd=project, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{arguments} failed:\n{done.stderr[-2000:]}")
    user, system, kilobytes = map(float, done.stderr.split()[-3:])
    return Cost(user + system, kilobytes * 1024 / 1e6)


def fill(project: Path, name: str, text: str) -> None:
    (project / "config/config.yaml").write_text(GRID.format(name=name))
    folders = list(project.glob("results/train/*/out"))
    assert len(folders) == FILES
    for folder in folders:
        (folder / name).write_text(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="of which the least CPU counts")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        project = Path(folder)  # the release's own tree, whose launch makes the 30 results
        archive = subprocess.check_output(["git", "-C", CHECKOUT, "archive", RELEASE])
        subprocess.run(["tar", "-x", "-C", project], input=archive, check=True)
        (project / "config/config.yaml").write_text(GRID.format(name="m.json"))
        run(project, project, ["-m", "snakemake", "--cores", "2"])

        def least(source: Path, arguments: list[str]) -> Cost:
            return min(run(source, project, arguments) for _ in range(options.repeats))

        def measure(title: str, form: Form, text: str, *, with_release: bool) -> None:
            fill(project, form.name, text)
            before = least(project, TABLE) if with_release else None
            now = least(CHECKOUT, TABLE)
            cells = [title, before or "", now, f"{now.cpu / before.cpu:.2f}" if before else ""]
            cells.append(least(CHECKOUT, CURVES) if form.has_curves else "")
            print(f"| {' | '.join(map(str, cells))} |", flush=True)

        for source in (project, CHECKOUT):  # compiles the bytecode
            fill(project, "m.json", _json())
            run(source, project, TABLE)
        print("| each file holds | `table` in 0.1 | `table` | ratio | `load().curves` |")
        print("|---|--:|--:|--:|--:|")
        measure("one number", FORMS["a score per example"], _json(), with_release=True)
        for title, form in FORMS.items():
            measure(title, form, text_of(form, MEGABYTES), with_release=title != "CSV")
        for title in GROWN:
            text = text_of(form := FORMS[title], 10 * MEGABYTES)
            measure(f"{title}, ten times the size", form, text, with_release=False)


if __name__ == "__main__":
    main()
