"""Stage 2: an aggregator learns from stored embeddings. The encoder is not here to be changed."""

import torch
from torch import Tensor

from datamodules.base import Stacks
from lightning_modules.base import Classifier, Schedule
from slicestack.networks.aggregators import Aggregator
from slicestack.networks.losses import weighted_loss


class AggregatorModule(Classifier):
    def __init__(self, aggregator: Aggregator, schedule: Schedule, class_counts: Tensor) -> None:
        super().__init__(schedule, class_counts)
        self.aggregator = aggregator

    def loss(self, batch: Stacks) -> Tensor:
        opinions = self.aggregator.opinions(batch.distinct[batch.places])
        return weighted_loss(torch.cat(opinions), batch.targets.repeat(len(opinions)), self.weights)

    def scan_logits(self, batch: Stacks) -> Tensor:
        logits: Tensor = self.aggregator(batch.distinct[batch.places])
        return logits
