"""Stage 2: an aggregator learns from stored embeddings. The encoder is not here to be changed."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from datamodules.base import Stacks
from lightning_modules.base import Classifier, Schedule
from slicestack.networks.aggregators import Aggregator
from slicestack.networks.losses import weighted_loss


class AggregatorModule(Classifier):
    def __init__(
        self,
        aggregator: Aggregator,
        schedule: Schedule,
        class_counts: Tensor,
        *,
        lr_factors: Mapping[Aggregator, float],
    ) -> None:
        """`lr_factors` names the members of a committee that learn at a rate of their own."""
        super().__init__(schedule, class_counts)
        self.aggregator, self.lr_factors = aggregator, lr_factors

    def groups(self) -> list[dict[str, Any]]:
        factors = {p: f for member, f in self.lr_factors.items() for p in member.parameters()}
        by_factor: dict[float, list[Tensor]] = {}
        for parameter in super().groups()[0]["params"]:
            by_factor.setdefault(factors.get(parameter, 1), []).append(parameter)
        return [{"params": own, "lr": self.schedule.lr * f} for f, own in by_factor.items()]

    def loss(self, batch: Stacks) -> Tensor:
        opinions = self.aggregator.opinions(batch.distinct[batch.places])
        return weighted_loss(torch.cat(opinions), batch.targets.repeat(len(opinions)), self.weights)

    def scan_logits(self, batch: Stacks) -> Tensor:
        logits: Tensor = self.aggregator(batch.distinct[batch.places])
        return logits
