"""What must be read from the logs that samples/make.py has the real libraries write."""

import os
import time

from report.reading import OneTask

ERRORS = {2: 5 / 8, 4: 2 / 8, 6: 3 / 8, 8: 4 / 8}
FROM_ZERO = {step - 1: error for step, error in ERRORS.items()}
LOGS = {
    "Lightning's CSV": ("lightning/csv/*/metrics.csv", "val_error", FROM_ZERO),
    "Lightning's events": ("lightning/tensorboard/**/*tfevents*", "val_error", FROM_ZERO),
    "Trainer's state": ("hugging_face/trainer_state.json", "eval_error", ERRORS),
    "Trainer's checkpoints": ("hugging_face/checkpoint-*/trainer_state.json", "eval_error", ERRORS),
    "a writer per split": ("summary_writers/*/events.*", "validation.error", ERRORS),
}


def copied(root, samples, **settings):
    """A day after the task, and in the worst order."""
    task = OneTask(root, copy_of=samples, **settings)
    for index, path in enumerate(sorted(task.dir.rglob("*"), reverse=True)):
        os.utime(path, (time.time() + 86_400 + index,) * 2)
    return task


def assert_is_read(root, samples, log):
    pattern, metric, errors = LOGS[log]
    task = copied(root / "last", samples, metrics=pattern, curves=pattern)
    assert task.curves[metric] == errors
    assert task.metrics[metric.removeprefix("validation.")] == 4 / 8
    if "Lightning" in log:
        assert list(task.curves["slice"].values()) == [1] * 4 + [2] * 4
        assert task.curves.keys() == {"epoch", "slice", "val_error"}
    if "split" in log:
        assert task.curves == {"train.error": {step: 1 / step for step in errors}, metric: errors}

    best = copied(root / "best", samples, metrics={"file": pattern, "best": f"min:{metric}"})
    assert (best.metrics[metric], best.metrics["step"]) == (2 / 8, sorted(errors)[1])
