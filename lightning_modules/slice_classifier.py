"""Stage 1: a 2D network learns from slices."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from datamodules.base import Stacks
from datamodules.slices import Bags
from lightning_modules.base import Classifier, Schedule
from slicestack.networks.aggregators import Vote
from slicestack.networks.augmentation import Augmentation
from slicestack.networks.encoder import Encoder
from slicestack.networks.losses import bag_loss, pool_slices


class SliceClassifier(Classifier):
    def __init__(
        self,
        encoder: Encoder,
        augmentation: Augmentation,
        schedule: Schedule,
        class_counts: Tensor,
        *,
        multi_instance: bool,
        head_lr_factor: float,
        compiled: bool,
    ) -> None:
        super().__init__(schedule, class_counts)
        self.encoder, self.augmentation, self.multi_instance = encoder, augmentation, multi_instance
        self.vote = Vote(features=encoder.features, depth=1, classes=len(class_counts))
        self.head_lr_factor, self.compiled = head_lr_factor, compiled

    def groups(self) -> list[dict[str, Any]]:
        """The new head may learn faster than the pretrained encoder."""
        head = {"params": self.vote.parameters(), "lr": self.schedule.lr * self.head_lr_factor}
        return [{"params": self.encoder.parameters()}, head]

    def on_train_start(self) -> None:
        """Compile only now: a compiled function cannot be sent to another rank."""
        self.step_loss: Callable[[Bags], Tensor] = self._loss
        if self.compiled:
            self.step_loss = torch.compile(self._loss, mode="reduce-overhead")

    def loss(self, batch: Bags) -> Tensor:
        return self.step_loss(batch)

    def _loss(self, batch: Bags) -> Tensor:
        images = self.augmentation(batch.slices.flatten(0, 1)[:, None])[:, 0]
        logits = self.vote.slice_head(self.encoder(images)).unflatten(0, batch.marked.shape)
        return bag_loss(
            logits, batch.targets, batch.marked, self.weights, multi_instance=self.multi_instance
        )

    def scan_logits(self, batch: Stacks) -> Tensor:
        """Pool the slices as the loss does."""
        stacks = self.encoder(batch.distinct)[batch.places]
        if self.multi_instance:
            return pool_slices(self.vote.slice_head(stacks))
        return self.vote.classify(stacks)
