"""Have the real libraries write their logs: `python make.py FOLDER`, with the extra `trainers`.

Each trains to step 6, and then again from its checkpoint of step 4 to step 8, as after a kill.
What it logs tells the step and the slice, so that tests know the right values.
"""

import contextlib
import json
import re
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

import lightning
import torch
import transformers
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

LIBRARIES = ("lightning", "tensorboard", "torch", "transformers")
LAST_STEPS = {1: 6, 2: 8}
DATA = [{"inputs": torch.ones(1), "labels": torch.ones(1)}] * 2


def error(step, slice_):
    """The least of all is at step 6 of the first slice, which the second one replaces."""
    return {2: 5, 4: 2, 6: 1 if slice_ == 1 else 3, 8: 4}[step] / 8


class LightningModel(lightning.LightningModule):
    def __init__(self, slice_):
        super().__init__()
        self.linear, self.slice_ = torch.nn.Linear(1, 1), slice_

    def training_step(self, batch):
        self.log("slice", float(self.slice_))
        return self.linear(batch["inputs"]).square().mean()

    def validation_step(self, batch):
        self.log("val_error", error(self.global_step, self.slice_), batch_size=1)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def with_lightning(slice_):
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=LAST_STEPS[slice_] // 2,
        logger=[CSVLogger(".", "csv"), TensorBoardLogger(".", "tensorboard")],
        callbacks=[ModelCheckpoint("weights", "{step}", save_top_k=-1)],
        log_every_n_steps=1,
        num_sanity_val_steps=0,
        enable_progress_bar=False,
    )
    checkpoint = "weights/step=4.ckpt" if slice_ == 2 else None
    trainer.fit(LightningModel(slice_), DataLoader(DATA), DataLoader(DATA), ckpt_path=checkpoint)


class HuggingFaceModel(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(1, 1)

    def forward(self, inputs, labels):
        return {"loss": (self.linear(inputs) - labels).square().mean(), "logits": inputs}


def with_hugging_face(slice_):
    arguments = transformers.TrainingArguments(
        ".",
        max_steps=LAST_STEPS[slice_],
        per_device_train_batch_size=1,
        eval_strategy="steps",
        logging_steps=2,
        save_steps=2,
        use_cpu=True,
        report_to="none",
    )
    trainer = transformers.Trainer(
        HuggingFaceModel(),
        arguments,
        train_dataset=DATA,
        eval_dataset=DATA,
        compute_metrics=lambda _: {"error": error(trainer.state.global_step, slice_)},
    )
    trainer.train(resume_from_checkpoint="checkpoint-4" if slice_ == 2 else None)
    if slice_ == 2:
        trainer.save_state()


def with_summary_writers(slice_):
    """One for each split, as Keras has."""
    with SummaryWriter("train") as train, SummaryWriter("validation") as validation:
        train.add_text("remark", "not a number")
        train.add_histogram("weights", torch.arange(4.0), bins=2)
        for step in range(2 if slice_ == 1 else 6, LAST_STEPS[slice_] + 1, 2):
            train.add_scalar("error", 1 / step, step, new_style=True, double_precision=True)
            validation.add_scalar("error", error(step, slice_), step)


def keep_only_logs(folder):
    for path in sorted(folder.rglob("*"), reverse=True):
        if path.is_dir():
            with contextlib.suppress(OSError):
                path.rmdir()
        elif event := re.fullmatch(r"(events.out.tfevents.\d+)\..*(\.\d+)", path.name):
            path.rename(path.with_name(f"{event[1]}.host{event[2]}"))
        elif path.name not in ("metrics.csv", "trainer_state.json"):
            path.unlink()


def main(root):
    for write in (with_lightning, with_hugging_face, with_summary_writers):
        shutil.rmtree(folder := root / write.__name__.removeprefix("with_"), ignore_errors=True)
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            for slice_ in LAST_STEPS:
                write(slice_)
        keep_only_logs(folder)
    releases = {name: version(name) for name in LIBRARIES}
    (root / "releases.json").write_text(json.dumps(releases) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
