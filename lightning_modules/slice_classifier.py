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
from slicestack.networks.losses import bag_loss, outline_losses, pool_slices
from slicestack.networks.outliner import Outliner


class SliceClassifier(Classifier):
    def __init__(
        self,
        encoder: Encoder,
        augmentation: Augmentation,
        schedule: Schedule,
        class_counts: Tensor,
        *,
        multi_instance: bool,
        outliner: Outliner | None,
        head_lr_factor: float,
        compiled: bool,
    ) -> None:
        super().__init__(schedule, class_counts)
        self.encoder, self.augmentation, self.multi_instance = encoder, augmentation, multi_instance
        self.vote = Vote(features=encoder.features, depth=1, classes=len(class_counts))
        self.outliner, self.head_lr_factor, self.compiled = outliner, head_lr_factor, compiled

    def groups(self) -> list[dict[str, Any]]:
        """New heads may learn faster than the pretrained encoder."""
        new = [*self.vote.parameters(), *(self.outliner.parameters() if self.outliner else ())]
        head = {"params": new, "lr": self.schedule.lr * self.head_lr_factor}
        return [{"params": self.encoder.parameters()}, head]

    def on_train_start(self) -> None:
        """Compile only now: a compiled function cannot be sent to another rank."""
        self.step_loss: Callable[[Bags], Tensor] = self._loss
        if self.compiled:
            self.step_loss = torch.compile(self._loss, mode="reduce-overhead")

    def loss(self, batch: Bags) -> Tensor:
        return self.step_loss(batch)

    def _loss(self, batch: Bags) -> Tensor:
        slices = batch.slices.flatten(0, 1)[:, None]
        draw = self.augmentation.draw(len(slices), slices.shape[-1], slices.device)
        cells = self.encoder.cells(self.augmentation.apply(slices, draw)[:, 0])
        logits = self.vote.slice_head(self.encoder.pooled(cells)).unflatten(0, batch.marked.shape)
        loss = bag_loss(
            logits, batch.targets, batch.marked, self.weights, multi_instance=self.multi_instance
        )
        if self.outliner is None or batch.outlines is None:
            return loss
        outlines = draw.moved(batch.outlines.flatten(0, 1)[:, None])
        errors = outline_losses(self.outliner(self.encoder.laid_out(cells)), outlines)
        return loss + (errors.view_as(batch.marked) * batch.outlined[:, None]).mean()

    def scan_logits(self, batch: Stacks) -> Tensor:
        """Pool the slices as the loss does."""
        stacks = self.encoder(batch.distinct)[batch.places]
        if self.multi_instance:
            return pool_slices(self.vote.slice_head(stacks))
        return self.vote.classify(stacks)
