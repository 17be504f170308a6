"""Lightning, which starts its second rank itself."""

import signal
from pathlib import Path

import lightning
import torch
import toy
from lightning.pytorch.loggers import CSVLogger
from torch.utils.data import DataLoader


class SaveWhenWarned(lightning.Callback):
    def __init__(self, checkpoint: Path) -> None:
        self.checkpoint, self.is_warned = checkpoint, False

    def on_train_start(self, *_: object) -> None:
        # In place of Lightning's handler, which talks to the other ranks in the middle of a step.
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_warned", True))

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: object) -> None:
        if trainer.strategy.reduce_boolean_decision(self.is_warned, all=False):
            trainer.should_stop = True

    def on_train_end(self, trainer: lightning.Trainer, *_: object) -> None:
        # Also when it is complete, since the warning may yet come before the script ends.
        trainer.save_checkpoint(self.checkpoint)


class Regression(lightning.LightningModule):
    def __init__(self, pause: float) -> None:
        super().__init__()
        self.linear, self.pause = torch.nn.Linear(8, 1), pause

    def training_step(self, batch: list[torch.Tensor]) -> torch.Tensor:
        toy.end_step(self.global_step + 1, self.pause, is_first_rank=self.global_rank == 0)
        loss = torch.nn.functional.mse_loss(self.linear(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), lr=0.02)


def main() -> None:
    options = toy.options()
    lightning.seed_everything(options.seed)
    model, checkpoint = Regression(options.pause), options.out / "last.ckpt"
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=2,
        strategy="ddp",
        max_steps=options.steps,
        default_root_dir=options.out,
        logger=CSVLogger(options.out),
        log_every_n_steps=toy.LOG_EVERY,
        callbacks=[SaveWhenWarned(checkpoint)],
        enable_checkpointing=False,
        enable_progress_bar=False,
    )
    loader = DataLoader(
        toy.data(), toy.BATCH, num_workers=2, worker_init_fn=toy.outlast_the_warning
    )
    trainer.fit(model, loader, ckpt_path=checkpoint if checkpoint.exists() else None)
    if trainer.is_global_zero and trainer.global_step == options.steps:
        toy.report(options.out, model.linear, trainer.global_step, trainer.world_size)


if __name__ == "__main__":
    main()
