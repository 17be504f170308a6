"""The same grid for each tool: three trivial stages a run, each adding a byte to `starts`."""

from __future__ import annotations

import contextlib
import io
import os
import shutil
import sys
import time
from pathlib import Path
from unittest import mock

from expgrid import cli
from expgrid.backends import backend_named
from expgrid.grid.load import Source
from expgrid.launch.controller import Invocation, Launch
from expgrid.project import Options, Project
from expgrid.store import verdict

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

    def __init__(self, folder: Path, runs: int) -> None:
        self.folder, self.runs = folder / f"{self.name}-{runs}".replace(" ", "-"), runs
        self.folder.mkdir()
        self.rates = list(range(runs // (LANGUAGES * REPLICAS)))
        self.languages = [f"l{n}" for n in range(LANGUAGES)]
        self.command = self.set_up()
        self.forget_starts()

    def set_up(self) -> list[str]:
        raise NotImplementedError

    def starts(self) -> int:
        return (self.folder / "starts").stat().st_size

    def forget_starts(self) -> None:
        (self.folder / "starts").write_text("")

    def _filled(self, template: str) -> str:
        return template.format(languages=self.languages, rates=self.rates, replicas=REPLICAS)


class Expgrid(Contender):
    name = "expgrid"

    def set_up(self) -> list[str]:
        with contextlib.redirect_stdout(io.StringIO()):
            cli.main(["init", str(self.folder)])
        (self.folder / "config/config.yaml").write_text(self._filled(_EXPGRID))
        return ["snakemake", "--cores", CORES]

    @mock.patch("os.fsync", os.fstat)  # it would take minutes, and is not what is measured
    def fabricate(self) -> None:
        """A finished grid, from the code that writes real ones, but with no command run."""
        shutil.rmtree(self.folder / "results", ignore_errors=True)
        project = Project(Source(self.folder, self.folder / "config/config.yaml"), Options())
        launch = Launch(project, Invocation())
        for job in launch.plan.jobs:
            execution = job.execution
            launch.preparer.prepare(job, backend_named("local"))
            Path(execution.out).mkdir()
            task, record = execution.task(), execution.record()
            assert record
            Path(execution.out, (task["outputs"] or ["metrics.json"])[0]).write_text('{"score": 1}')
            for log in ("stdout.log", "stderr.log", "runner.log", ".lease.1"):
                Path(execution.file(log)).touch()
            record["state"], record["attempts"] = "running", 1
            record["history"].append(
                {
                    **dict.fromkeys(("mem", "job", "job_id", "ended", "outcome", "process")),
                    **{"host": "bench", "gpus": [], "started": time.time(), "exit_code": 0},
                    **{"git": "0" * 40, "scripts": {}},
                    "log_offsets": {"stdout.log": 0, "stderr.log": 0},
                }
            )
            verdict.conclude(execution, record, task, "done")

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

    def set_up(self) -> list[str]:
        (self.folder / "app.py").write_text(_HYDRA)
        sweep = {"stage": STAGES, "lr": self.rates, "lang": self.languages, "seed": range(REPLICAS)}
        overrides = [f"+{key}={','.join(map(str, values))}" for key, values in sweep.items()]
        return [sys.executable, "app.py", "--multirun", *self.launcher, *overrides]


class HydraSubmitit(HydraJoblib):
    name = "Hydra submitit"
    # Its local launcher starts a whole batch at once.
    launcher = ("hydra/launcher=submitit_local", f"hydra.sweeper.max_batch_size={CORES}")


class Parallel(Contender):
    name = "GNU parallel"

    def set_up(self) -> list[str]:
        lists = (STAGES, self.rates, self.languages, range(REPLICAS))
        words = [word for values in lists for word in (":::", *map(str, values))]
        return [
            "parallel",
            "--will-cite",
            "-j",
            CORES,
            "--joblog",
            "log",
            "echo >> starts; :",
            *words,
        ]
