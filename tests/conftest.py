import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from harness.project import Backend, Project

CLUSTERS = ("slurm", "oar", "pool", "gridengine")

# Under nohup or `&`, launches would inherit that these are ignored. A handler is not inherited.
for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
    if signal.getsignal(number) is signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


def pytest_addoption(parser):
    parser.addoption(
        "--cluster",
        choices=CLUSTERS,
        help="run only tests/promises, tests/chaos and tests/clusters/NAME, on that test cluster",
    )
    parser.addoption("--snapshots", action="store_true", help="turn them on in every test's grid")
    parser.addoption("--packs", action="store_true", help="turn them on in every test's site")


def pytest_ignore_collect(collection_path, config):
    tests = Path(__file__).parent
    if collection_path.is_dir() or not collection_path.is_relative_to(tests):
        return None
    if cluster := config.getoption("cluster"):
        folders = (tests / "promises", tests / "chaos", tests / "clusters" / cluster)
        return not any(map(collection_path.is_relative_to, folders)) or None
    return collection_path.is_relative_to(tests / "clusters") or None


@pytest.fixture(scope="session")
def backend(request):
    """This machine, or the cluster that `tests/clusters/run.sh` has started."""
    backend = Backend(flags=["--cores", "4"])
    if cluster := request.config.getoption("cluster"):
        backend = __import__(f"clusters.{cluster}.lab", fromlist=["connect"]).connect()
    backend.has_snapshots = request.config.getoption("snapshots")
    if request.config.getoption("packs"):
        backend.site["pack"] = {"time": "20m", "gpus": 2, "cpus": 4}
        if backend.name == "custom":  # its lab has one GPU a queue, and cannot be asked for cores
            backend.site["pack"]["gpus"] = 1
            backend.site["custom"]["requests"] = {"cpus": " "}
    return backend


@pytest.fixture
def project(backend, request):
    """A new project, in a path with a space that other users can reach."""
    parent = Path(tempfile.mkdtemp(prefix="expgrid-test-", dir="/tmp"))
    parent.chmod(0o755)
    project = Project(parent / "my project", backend)
    failures = request.session.testsfailed
    yield project
    project.close()
    if request.session.testsfailed == failures:
        shutil.rmtree(parent, ignore_errors=True)
