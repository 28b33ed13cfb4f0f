"""A moving average of the weights, which is what validation sees and a stage keeps."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

_SPAN = 0.1  # Of the stage's updates.


class Averaging(pl.Callback):
    """The average is free of the last few batches' luck, so that early epochs can be judged.

    It is in the module from validation until this callback's turn at the epoch's end.
    Batch-norm statistics are averaged too.
    """

    def __init__(self, updates: int) -> None:
        self.span = max(1, _SPAN * updates)
        self.live: list[Tensor] = []
        self.average: list[Tensor] = []

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.live = [each for each in module.state_dict().values() if each.is_floating_point()]
        self.average = [each.to(module.device, copy=True) for each in self.average or self.live]

    def on_train_batch_end(self, trainer: pl.Trainer, *_: Any) -> None:
        torch._foreach_lerp_(self.average, self.live, 1 / min(trainer.global_step, self.span))

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._swap()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._swap()

    def state_dict(self) -> dict[str, Any]:
        return {"average": self.average}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.average = state_dict["average"]

    def _swap(self) -> None:
        for live, average in zip(self.live, self.average, strict=True):
            held = live.clone()
            live.copy_(average)
            average.copy_(held)
