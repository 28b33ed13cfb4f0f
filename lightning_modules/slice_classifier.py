"""Stage 1: a 2D network learns from slices."""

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
    ) -> None:
        super().__init__(schedule, class_counts)
        self.encoder, self.augmentation, self.multi_instance = encoder, augmentation, multi_instance
        self.vote = Vote(features=encoder.features, depth=1, classes=len(class_counts))

    def loss(self, batch: Bags) -> Tensor:
        images = self.augmentation(batch.slices.flatten(0, 1)[:, None])[:, 0]
        logits = self.vote.slice_head(self.encoder(images)[0]).unflatten(0, batch.marked.shape)
        return bag_loss(
            logits, batch.targets, batch.marked, self.weights, multi_instance=self.multi_instance
        )

    def scan_logits(self, batch: Stacks) -> Tensor:
        """Pool the slices as the loss does."""
        stacks = self.encoder(batch.distinct)[0][batch.places]
        if self.multi_instance:
            return pool_slices(self.vote.slice_head(stacks))
        return self.vote.classify(stacks)
