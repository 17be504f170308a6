import pytest

from report.staging import TAGGERS, Staged, hostile_project


@pytest.fixture
def stage(tmp_path):
    return lambda grid=TAGGERS: Staged(tmp_path / "my project", grid)


@pytest.fixture(scope="session")
def hostile(tmp_path_factory):
    return hostile_project(tmp_path_factory.mktemp("hostile") / "my project")


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    """20 languages, 6 models and 5 replicas, half finished."""
    languages = [first + second for first in "abcd" for second in "vwxyz"]
    staged = Staged(
        tmp_path_factory.mktemp("large") / "my project",
        f"""
        axes: {{lang: [{", ".join(languages)}]}}
        replicas: 5
        experiments: {{model: {{sweep: {{size: [1, 2, 3, 4, 5, 6]}}}}}}
        stages:
          prepare: {{per: [lang], command: "prepare {{lang}}"}}
          train: {{command: "train {{size}}", resources: {{gpus: 2}}}}
          eval: {{command: evaluate}}
        report: {{metric: acc}}
        """,
    )
    staged.finish("prepare/*")
    staged.fail("train/*-6.av.*", stderr="ValueError: too large\n")
    staged.finish("train/*.[ab]?.*")
    staged.keep_running("train/*-1.cv.[01]")
    staged.finish("eval/*.[ab]?.*", lambda run: {"acc": int(run.params["size"]) + run.replica / 10})
    return staged
