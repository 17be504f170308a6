"""workflow/scripts/submit.sh and status.sh, as cluster-generic calls them."""

import json
import subprocess

from expgrid.control.spool import Spool
from expgrid.store.folder import Store


def script(name, *words):
    line = ["sh", "-c", f'sh "$EXPGRID_BRIDGE/{name}" "$@"', "sh", *words]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def test_a_task_goes_through_the_spool_and_a_killed_launch_leaves_none_behind(
    tmp_path, monkeypatch
):
    for name in ("EXPGRID_BRIDGE", "EXPGRID_SPOOL"):
        monkeypatch.setenv(name, "")
    spool, jobscript = Spool(store := Store(tmp_path / "my results")), tmp_path / "job.sh"
    for key in ("ab-01", "ab-02", "ab-03"):
        properties = json.dumps({"rule": "xg_train", "wildcards": {"execution": key}})
        jobscript.write_text(f"#!/bin/sh\n# properties = {properties}\nexit 1\n")
        assert script("submit.sh", "oar", jobscript) == f"{key}\n"
        assert script("status.sh", key) == "running\n"
    assert sorted(spool.collect()) == ["ab-01", "ab-02", "ab-03"]
    assert spool.collect() == []

    spool.report("ab-01", True)
    spool.report("ab-02", False)
    states = [script("status.sh", f"ab-0{n}").strip() for n in (1, 2, 3)]
    assert states == ["success", "failed", "running"]
    Spool(store)
    assert script("status.sh", "ab-01") == "failed\n"
