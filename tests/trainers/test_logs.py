"""The logs of the libraries' installed releases read like the stored samples."""

import subprocess
import sys
from pathlib import Path

import pytest

from report.real_logs import LOGS, assert_is_read


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    script = Path(__file__).parents[1] / "report/samples/make.py"
    subprocess.run([sys.executable, script, folder], check=True)
    return folder


@pytest.mark.parametrize("log", LOGS)
def test_a_log_written_just_now(tmp_path, samples, log):
    assert_is_read(tmp_path, samples, log)
