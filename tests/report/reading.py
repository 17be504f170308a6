"""One task that has written some files, and what is read from them."""

import json
import shutil

from expgrid.report.curves import read_curves
from expgrid.report.metrics import read_metrics
from report.staging import Staged


class OneTask:
    def __init__(
        self, root, files=None, *, is_done=True, stdout="", copy_of=None, attempts=1, **settings
    ):
        stage = {"command": "train", **settings}
        grid = {"experiments": {"a": {}}, "stages": {"train": stage}}
        self.staged = Staged(root, json.dumps(grid))
        leave = self.staged.finish if is_done else self.staged.keep_running
        leave("*", files=files or {}, stdout=stdout)
        if attempts > 1:
            path = self.staged.root / self.staged.open().plan().units[0].execution.file(
                "record.json"
            )
            record = json.loads(path.read_text())
            record["history"][:0] = [record["history"][0] | {"outcome": "lost"}] * (attempts - 1)
            path.write_text(json.dumps(record | {"attempts": attempts}))
        (self.unit,) = self.staged.open().plan().units
        self.dir = self.staged.root / self.unit.execution.out
        if copy_of:
            shutil.copytree(copy_of, self.dir, dirs_exist_ok=True)

    @property
    def metrics(self):
        measured = read_metrics(self.unit)
        return measured.problem or measured.values

    @property
    def curves(self):
        curves = read_curves(self.unit)
        return curves.problem or {
            name: dict(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))
            for name, curve in curves.by_metric.items()
        }
