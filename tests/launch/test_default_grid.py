"""The grid that ships, and the ways in which expgrid is installed."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np

from expgrid import bundled
from harness import wait_for


def test_a_wheel_makes_a_project_in_which_plain_snakemake_trains_real_models(project, tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=bundled(""), check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    project.env["PYTHONPATH"] = str(tmp_path / "site")  # ahead of the checkout
    where = project.run("python", "-c", "import expgrid; print(expgrid.bundled(''))").out
    assert where.startswith(str(tmp_path))
    project.run("expgrid", "init", "from the wheel")
    project.root /= "from the wheel"
    project.run("snakemake", "--config", "select=*.es.*")

    summary = {(r["variant"], r["lang"], r["metric"]): r for r in project.table("summary")}
    bigram, mlp = summary["bigram", "es", "test_bpc"], summary["mlp", "es", "test_bpc"]
    assert 3.25 < float(bigram["mean"]) < 3.45
    assert 2.7 < float(mlp["mean"]) < 2.95
    assert 0 < float(mlp["std"]) < 0.05
    assert (mlp["n"], summary["mlp", "eu", "dev_bpc"]["n"]) == ("2", "0")
    assert list(project.record("train/mlp.es.0")["history"][0]["scripts"]) == [
        "examples/charlm/train.py"
    ]
    pinned = json.loads((Path(__file__).parent.parent / "grid/default_versions.json").read_text())
    assert {task: row["version"] for task, row in project.status().items()} == pinned


def test_the_mlp_stopped_and_resumed_equals_an_unbroken_run(tmp_path):
    scripts = Path(bundled("examples/charlm"))
    env = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    prepare = [
        sys.executable,
        scripts / "prepare.py",
        "--lang=eu",
        "--words=3000",
        f"--out={tmp_path}",
    ]
    subprocess.run(prepare, check=True)

    def train(name):
        (tmp_path / name).mkdir(exist_ok=True)
        options = [f"--data={tmp_path}", f"--out={tmp_path / name}", "--seed=1", "--model=mlp"]
        return subprocess.Popen(
            [sys.executable, scripts / "train.py", *options, "--epochs=12"], env=env
        )

    stopped = train("broken")
    wait_for((tmp_path / "broken/checkpoint.npz").exists)
    stopped.send_signal(signal.SIGTERM)
    assert stopped.wait() == 1
    assert train("broken").wait() == train("whole").wait() == 0
    broken, whole = (np.load(tmp_path / name / "model.npz") for name in ("broken", "whole"))
    assert len(whole) > 1
    assert all(np.array_equal(broken[key], whole[key]) for key in whole)
