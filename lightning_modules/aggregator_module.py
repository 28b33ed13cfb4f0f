"""Stage 2: an aggregator learns from stored embeddings. The encoder is not here to be changed."""

from torch import Tensor

from datamodules.base import Stacks
from lightning_modules.base import Classifier, Schedule
from slicestack.networks.aggregators import Aggregator


class AggregatorModule(Classifier):
    def __init__(self, aggregator: Aggregator, schedule: Schedule, class_counts: Tensor) -> None:
        super().__init__(schedule, class_counts)
        self.aggregator = aggregator

    def scan_logits(self, batch: Stacks) -> Tensor:
        logits: Tensor = self.aggregator(batch.distinct[batch.places])
        return logits
