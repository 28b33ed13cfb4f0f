"""Before stage 1, and without labels: contrastive pretraining on the training patients' slices."""

from torch import Tensor, nn

from datamodules.slices import Bags
from lightning_modules.base import Learner, Schedule
from slicestack.networks.augmentation import Augmentation
from slicestack.networks.encoder import Encoder
from slicestack.networks.losses import contrastive_loss


class SliceContrast(Learner):
    def __init__(self, encoder: Encoder, augmentation: Augmentation, schedule: Schedule) -> None:
        super().__init__(schedule)
        self.encoder, self.augmentation = encoder, augmentation
        self.project = nn.Sequential(
            nn.Linear(encoder.features, 256), nn.ReLU(), nn.Linear(256, 64)
        )

    def loss(self, batch: Bags) -> Tensor:
        twice = batch.slices.flatten(0, 1).repeat(2, 1, 1)[:, None]
        views = self.project(self.encoder(self.augmentation(twice)[:, 0]))
        return contrastive_loss(*views.chunk(2))
