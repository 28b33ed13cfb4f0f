"""A network learns from whole scans: a 3D baseline, or both stages tuned end to end."""

from torch import Tensor, nn

from datamodules.base import Stacks
from lightning_modules.base import Classifier, Schedule
from slicestack.networks.augmentation import Augmentation


class VolumeClassifier(Classifier):
    def __init__(
        self,
        network: nn.Module,
        augmentation: Augmentation,
        schedule: Schedule,
        class_counts: Tensor,
    ) -> None:
        super().__init__(schedule, class_counts)
        self.network, self.augmentation = network, augmentation

    def scan_logits(self, batch: Stacks) -> Tensor:
        stacks = batch.distinct[batch.places]
        logits: Tensor = self.network(self.augmentation(stacks) if self.training else stacks)
        return logits
