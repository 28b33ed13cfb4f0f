"""A stage's progress: a bar on a terminal, and a line now and then."""

import time
from typing import Any

import pytorch_lightning as pl

from callbacks.history import History
from lightning_modules.base import Schedule
from slicestack.terminal import progress_bar, say

_SECONDS_BETWEEN_LINES = 5


class Progress(pl.Callback):
    def __init__(self, schedule: Schedule, history: History) -> None:
        self.schedule, self.history = schedule, history
        self.bar = progress_bar()
        self.task = self.bar.add_task(
            f"Stage {schedule.stage}", total=schedule.epochs * schedule.steps
        )
        self.last_line = time.monotonic()

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if done := len(self.history.rows):
            say(f"Resuming stage {self.schedule.stage} after epoch {done}.")
        self.bar.reset(self.task, completed=done * self.schedule.steps)
        self.bar.start()

    def on_train_batch_end(self, *_: Any) -> None:
        self.bar.advance(self.task)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        row, epochs = self.history.rows[-1], self.schedule.epochs
        if row["epoch"] == epochs or time.monotonic() - self.last_line > _SECONDS_BETWEEN_LINES:
            self.last_line = time.monotonic()
            validation = f", validation AUROC {row['val_auroc']:.3f}" if "val_auroc" in row else ""
            say(
                f"Stage {self.schedule.stage}, epoch {row['epoch']} of {epochs}: "
                f"loss {row['train_loss']:.3f}{validation}"
            )

    def on_train_end(self, *_: Any) -> None:
        self.bar.live.stop()

    def on_exception(self, *_: Any) -> None:
        self.bar.live.stop()
