"""docs/tutorial.md, followed block by block. Its first block, the install, is what run.sh did."""

import re
import shlex
import signal
from dataclasses import replace
from pathlib import Path

from clusters.slurm.lab import jobs, slurm
from harness import wait_for

PAGE = Path(__file__).parents[3] / "docs/tutorial.md"
OUR_CLUSTER = {"my-account": "proj", "my-partition": "gpu"}
# Job ids, nodes, durations, and scores, whose last digits depend on the processor.
VARYING = re.compile(r"job \d+, on \w+, for \w+|(?<![\w.])\d+\.\d+")
# Keeps jobs alive from the page's Ctrl-C until the next launch has adopted them.
PYTHON_THAT_WAITS = """\
#!/bin/sh
while [ -e "$HOME/hold" ]; do sleep 0.1; done
PATH=${PATH#*:} exec python "$@"
"""


class Reader:
    """Saves the page's files, types its commands, and expects the lines shown under them."""

    def __init__(self, project):
        self.project, self.home = project, project.root.parent
        self.launches = []
        """After each `snakemake`, the names of all the jobs that Slurm has been given."""
        project.root, project.backend = self.home / "start", replace(project.backend, flags=[])
        project.root.mkdir()
        project.write("python", PYTHON_THAT_WAITS).chmod(0o755)
        project.env["PATH"] = f"{project.root}:{project.env['PATH']}"

    def follow(self, language, text):
        if language == "sh":
            for command in text.splitlines():
                folder = self._shell(f"{command} && pwd").out.splitlines()[-1]
                self.project.root, self.project.env["PWD"] = Path(folder), folder
        elif language == "console":
            for exchange in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
                self._type(*exchange.splitlines())
        elif language == "diff":
            old, new = (line[1:] for line in text.splitlines())
            self.project.edit(old, new)
        else:
            for placeholder, value in OUR_CLUSTER.items():
                text = text.replace(placeholder, value)
            self.project.write(re.match(r"# (\S+)\n", text)[1], text)

    def _type(self, command, *shown):
        program, *words = shlex.split(command)
        if program != "snakemake":
            printed = self._shell(command).text
        else:
            printed = self._interrupt(words) if "^C" in shown else self._launch(words)
            self.launches.append(sorted(job["name"] for job in jobs(self.project)))
        lines = [VARYING.sub("#", line).split() for line in printed.splitlines()]
        for line in shown:
            assert line == "^C" or VARYING.sub("#", line).split() in lines, (
                f"$ {command}\n{printed}"
            )

    def _shell(self, command):
        return self.project.run("bash", "-c", command)

    def _interrupt(self, flags):
        (self.home / "hold").touch()
        launch = self.project.start(*flags)
        wait_for(lambda: set(self.project.states().values()) == {"done", "running"}, "all to start")
        launch.signal(signal.SIGINT)
        assert launch.process.wait(timeout=60) != 0
        return launch.text

    def _launch(self, flags):
        launch = self.project.start(*flags)
        if (self.home / "hold").exists():
            launch.wait_for_text(" running")
            (self.home / "hold").unlink()
        return launch.finish()


def run_names(*sizes):
    return [f"{model}.{n}.{seed}" for model in ("large", "small") for n in sizes for seed in (0, 1)]


def test_the_tutorial_leads_to_its_table(project):
    (_, install), *blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL)
    assert "pip install" in install
    reader = Reader(project)
    for language, text in blocks:
        reader.follow(language, text)

    seven = sorted(f"train:{name}" for name in run_names(30, 100) if name != "small.30.0")
    eleven = sorted(seven + [f"train:{name}" for name in run_names(300)])
    assert reader.launches == [[], seven, seven, eleven]
    assert slurm("squeue", "-h", "-tall", "-j", jobs(project)[0]["id"], "-o%a %P") == "proj gpu"
    assert [row["attempts"] for row in project.status().values()] == [1] * 12

    scores = {row["run"]: float(row["accuracy"]) for row in project.table("runs")}
    assert sorted(scores) == sorted(run_names(30, 100, 300))
    options = "--hidden 32 --examples 300 --seed 1 --out ."
    by_hand = project.run("python", "train.py", *options.split()).out
    assert by_hand == f"test accuracy: {scores['large.300.1']:.1f}%\n"
    mean = (scores["large.300.0"] + scores["large.300.1"]) / 2
    assert mean > 95
    assert rf"\mathbf{{{mean:.2f} \pm" in (project.root / "table.tex").read_text()
