"""The optimiser, loss and validation that every stage shares."""

import math
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed, nn
from torchmetrics.functional.classification import multiclass_auroc

from datamodules.base import Stacks
from slicestack.errors import UserError
from slicestack.evaluation.metrics import scored_classes
from slicestack.networks.losses import class_weights, weighted_loss

_WARM_UP = 0.15
_CHECK_EVERY = 50  # Steps between looks at the loss; each look makes a GPU wait.


@dataclass(frozen=True, kw_only=True)
class Schedule:
    stage: str
    epochs: int
    steps: int  # In an epoch.
    lr: float
    weight_decay: float
    one_cycle: bool
    averaged: bool = False  # Whether a moving average of the weights is validated and kept.
    seed: int

    def factor(self, step: int) -> float:
        """The share of `lr` at a step: a linear rise, then half a cosine."""
        if not self.one_cycle:
            return 1.0
        done = (step + 0.5) / (self.epochs * self.steps)
        falling = (1 + math.cos(math.pi * (done - _WARM_UP) / (1 - _WARM_UP))) / 2
        return done / _WARM_UP if done < _WARM_UP else falling

    def settled(self, epoch: int) -> bool:
        """Whether an epoch may be the best. While the rate is high, a good score is mostly luck."""
        return not self.one_cycle or epoch / self.epochs > (1 / 4 if self.averaged else 2 / 3)


class Learner(pl.LightningModule):
    """Minimises `loss` with AdamW, which without weight decay is the paper's Adam."""

    def __init__(self, schedule: Schedule) -> None:
        super().__init__()
        self.schedule = schedule
        self.loss_sum = torch.zeros(())

    def loss(self, batch: Any) -> Tensor:
        raise NotImplementedError

    def groups(self) -> list[dict[str, Any]]:
        return [{"params": [each for each in self.parameters() if each.requires_grad]}]

    def configure_optimizers(self) -> Any:
        optimiser = torch.optim.AdamW(
            self.groups(), self.schedule.lr, weight_decay=self.schedule.weight_decay, fused=True
        )
        scheduler = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda n: self.schedule.factor(n))
        return [optimiser], [{"scheduler": scheduler, "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        self.loss_sum = torch.zeros((), device=self.device)

    def training_step(self, batch: Any, index: int) -> Tensor:
        if index == 0:  # Draws differ by epoch and rank, and a resumed run repeats them.
            seed = hash((self.schedule.seed, self.current_epoch, self.global_rank))
            torch.manual_seed(seed % 2**63)
        loss = self.loss(batch)
        self.loss_sum += loss.detach()
        if index % _CHECK_EVERY == 0:
            self.finite(self.loss_sum)
        return loss

    def epoch_scores(self) -> dict[str, float]:
        """Every rank must call this, once an epoch has ended."""
        total = self.trainer.strategy.reduce(self.loss_sum)
        return {"train_loss": self.finite(total) / self.schedule.steps}

    def finite(self, loss: Tensor) -> float:
        if math.isfinite(value := float(loss)):
            return value
        stage = self.schedule.stage
        raise UserError(
            f"The {stage} stage diverged: its loss is not finite ({value}) in epoch "
            f"{self.current_epoch + 1}. Lower {stage}.lr from {self.schedule.lr:g}, or set "
            "trainer.precision=32-true."
        )


class Classifier(Learner):
    """Learns with the weighted loss, and is validated on whole scans."""

    weights: Tensor

    def __init__(self, schedule: Schedule, class_counts: Tensor) -> None:
        super().__init__(schedule)
        self.register_buffer("weights", class_weights(class_counts).float())
        self.validated: dict[int, tuple[list[float], int]] = {}

    def scan_logits(self, batch: Stacks) -> Tensor:
        raise NotImplementedError

    def loss(self, batch: Any) -> Tensor:
        return weighted_loss(self.scan_logits(batch), batch.targets, self.weights)

    def validation_step(self, batch: Stacks, index: int) -> None:
        results = zip(self.scan_logits(batch).tolist(), batch.targets.tolist(), strict=True)
        self.validated.update(zip(batch.numbers.tolist(), results, strict=True))

    def epoch_scores(self) -> dict[str, float]:
        scores = super().epoch_scores()
        parts, self.validated = [self.validated] * self.trainer.world_size, {}
        if len(parts) > 1:
            distributed.all_gather_object(parts, parts[0])
        by_scan = {number: result for part in parts for number, result in part.items()}
        logits, targets = map(torch.tensor, zip(*by_scan.values(), strict=True))
        loss = self.finite(weighted_loss(logits, targets, self.weights.cpu()))
        classes = len(self.weights)
        areas = multiclass_auroc(logits.double().softmax(dim=1), targets, classes, average=None)
        auroc = float(areas[scored_classes(classes)].mean())
        return scores | {"val_loss": loss, "val_auroc": auroc, "val_scans": len(by_scan)}


def parameter_count(network: nn.Module) -> int:
    return sum(parameter.numel() for parameter in network.parameters())
