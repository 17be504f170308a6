"""The same grid for each tool: three trivial stages a run, each adding a byte to `starts`."""

from __future__ import annotations

import contextlib
import io
import json
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from expgrid import cli
from expgrid.grid.load import Source
from expgrid.plan.options import Options
from expgrid.plan.project import Project

STAGES = ("prepare", "train", "eval")
LANGUAGES, REPLICAS = 10, 5
CORES = "2"

_EXPGRID = """
axes: {{lang: {languages}}}
replicas: {replicas}
experiments:
  model: {{sweep: {{lr: {rates}}}}}
stages:
  prepare:
    command: echo >> starts; echo {{lang}} {{lr}} > {{dir}}/data
    outputs: [data]
  train:
    command: echo >> starts; echo {{prepare}} {{seed}} > {{dir}}/model
    outputs: [model]
  eval:
    command: |
      echo >> starts; echo '{{"score": {{seed}}}}' > {{dir}}/metrics.json; : {{train}}
"""
_TEXTBOOK = """
RUNS = expand("{{lr}}.{{lang}}.{{seed}}", lr={rates}, lang={languages}, seed=range({replicas}))

rule all:
    input: expand("out/eval/{{run}}", run=RUNS)

rule prepare:
    output: "out/prepare/{{run}}"
    shell: "echo >> starts; echo {{wildcards.run}} > {{output}}"

rule train:
    input: "out/prepare/{{run}}"
    output: "out/train/{{run}}"
    shell: "echo >> starts; echo {{input}} > {{output}}"

rule eval:
    input: "out/train/{{run}}"
    output: "out/eval/{{run}}"
    shell: "echo >> starts; echo {{input}} > {{output}}"
"""
_HYDRA = """
import pathlib
import hydra

STARTS = pathlib.Path(__file__).resolve().with_name("starts")

@hydra.main(version_base=None)
def main(config):
    with STARTS.open("a") as file:
        file.write("\\n")

main()
"""


class Contender:
    name = ""
    warm_up, counted = 10, 200
    """How many tasks come before those whose CPU time is counted, and how many those are."""

    def __init__(self, folder: Path, runs: int) -> None:
        self.folder, self.runs = folder / f"{self.name}-{runs}".replace(" ", "-"), runs
        self.folder.mkdir()
        self.tasks = len(STAGES) * runs
        self.rates = list(range(runs // (LANGUAGES * REPLICAS)))
        self.languages = [f"l{n}" for n in range(LANGUAGES)]
        self.command = self.set_up()
        self.forget_starts()

    def set_up(self) -> list[str]:
        raise NotImplementedError

    def starts(self) -> int:
        return (self.folder / "starts").stat().st_size

    def has_started(self, tasks: int) -> Callable[[], bool]:
        return lambda: self.starts() >= tasks

    def forget_starts(self) -> None:
        (self.folder / "starts").write_text("")

    def _filled(self, template: str) -> str:
        return template.format(languages=self.languages, rates=self.rates, replicas=REPLICAS)


class Expgrid(Contender):
    name = "expgrid"

    def set_up(self) -> list[str]:
        self.init()
        (self.folder / "config/config.yaml").write_text(self._filled(_EXPGRID))
        return ["snakemake", "--cores", CORES]

    def init(self) -> None:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["init", str(self.folder)])

    def fabricate_records(self) -> None:
        """Copies of one real record, which is all that `status` reads of a finished task."""
        one_run = [*self.command, "--config", "select=model_lr-0.l0.0"]
        subprocess.run(one_run, cwd=self.folder, check=True, capture_output=True)
        real = json.loads((self.folder / "results/eval/model_lr-0.l0.0/record.json").read_text())
        project = Project(Source(self.folder, self.folder / "config/config.yaml"), Options())
        for unit in project.plan().units:
            if not unit.stored:
                task, folder = unit.task, Path(unit.execution.path)
                own = {"stage": task.stage.name, "name": task.name, "version": task.version}
                own |= {"definition": task.definition, "read": unit.read()}
                folder.mkdir()
                (folder / "record.json").write_text(json.dumps(real | own, indent=1))

    def lose_one_percent(self) -> None:
        for link in sorted((self.folder / "results/prepare").iterdir())[::100]:
            for stage in STAGES:
                shutil.rmtree((self.folder / "results" / stage / link.name).resolve())


class Textbook(Contender):
    name = "textbook"

    def set_up(self) -> list[str]:
        (self.folder / "Snakefile").write_text(self._filled(_TEXTBOOK))
        return ["snakemake", "--cores", CORES, "--scheduler", "greedy", "--nolock"]

    def fabricate(self) -> None:
        """Without Snakemake's metadata, which would only make it slower."""
        for name in ("out", ".snakemake"):
            shutil.rmtree(self.folder / name, ignore_errors=True)
        for stage in STAGES:
            (folder := self.folder / "out" / stage).mkdir(parents=True)
            for run in self._runs():
                (folder / run).write_text("x")

    def lose_one_percent(self) -> None:
        for run in self._runs()[::100]:
            for stage in STAGES:
                (self.folder / "out" / stage / run).unlink()

    def _runs(self) -> list[str]:
        return [f"{r}.{g}.{s}" for r in self.rates for g in self.languages for s in range(REPLICAS)]


class HydraJoblib(Contender):
    name = "Hydra joblib"
    launcher = ("hydra/launcher=joblib", f"hydra.launcher.n_jobs={CORES}")
    # Without batches, Hydra composes every job's config before it starts the first.
    warm_up, counted = 20, 60

    def set_up(self) -> list[str]:
        (self.folder / "app.py").write_text(_HYDRA)
        sweep = {"stage": STAGES, "lr": self.rates, "lang": self.languages, "seed": range(REPLICAS)}
        overrides = [f"+{key}={','.join(map(str, values))}" for key, values in sweep.items()]
        batches = f"hydra.sweeper.max_batch_size={self.warm_up}"
        return [sys.executable, "app.py", "--multirun", *self.launcher, batches, *overrides]


class HydraSubmitit(HydraJoblib):
    name = "Hydra submitit"
    launcher = ("hydra/launcher=submitit_local",)
    warm_up, counted = int(CORES), 10  # it starts a whole batch at once


class Parallel(Contender):
    name = "GNU parallel"

    def set_up(self) -> list[str]:
        lists = (STAGES, self.rates, self.languages, range(REPLICAS))
        words = [word for values in lists for word in (":::", *map(str, values))]
        options = ["--will-cite", "--jobs", CORES, "--joblog", "log"]
        return ["parallel", *options, "echo >> starts; :", *words]
