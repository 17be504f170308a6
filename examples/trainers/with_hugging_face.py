"""Hugging Face's Trainer."""

import signal
from typing import Any

import torch
import toy
from transformers import Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint


class SaveWhenWarned(TrainerCallback):
    def __init__(self) -> None:
        self.is_warned = False
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "is_warned", True))

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.is_warned:
            control.should_save = control.should_training_stop = True


class Pace(TrainerCallback):
    def __init__(self, pause: float) -> None:
        self.pause = pause

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        toy.end_step(state.global_step, self.pause, is_first_rank=True)


class Regression(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = torch.nn.Linear(8, 1)

    def forward(self, inputs: torch.Tensor, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.linear(inputs), labels)}


def collate(rows: list[tuple[torch.Tensor, torch.Tensor]]) -> dict[str, torch.Tensor]:
    return dict(zip(("inputs", "labels"), torch.utils.data.default_collate(rows), strict=True))


def main() -> None:
    options = toy.options()
    if (options.out / "metrics.json").exists():
        return  # Trainer would make one more step from a complete checkpoint
    set_seed(options.seed)
    arguments = TrainingArguments(
        output_dir=str(options.out),
        seed=options.seed,
        max_steps=options.steps,
        learning_rate=0.05,
        per_device_train_batch_size=toy.BATCH,
        dataloader_num_workers=2,
        logging_steps=toy.LOG_EVERY,
        save_total_limit=2,
        use_cpu=True,
        disable_tqdm=True,
        report_to="none",
    )
    model, callbacks = Regression(), [Pace(options.pause), SaveWhenWarned()]
    trainer = Trainer(model, arguments, collate, toy.data(), callbacks=callbacks)
    trainer.train(resume_from_checkpoint=get_last_checkpoint(options.out))
    if trainer.state.global_step >= options.steps:
        toy.report(options.out, model.linear, trainer.state.global_step, arguments.world_size)


if __name__ == "__main__":
    main()
