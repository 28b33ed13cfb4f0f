"""Aggregators: small networks from a stack of slice embeddings to the scan's logits."""

from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor, nn


class Aggregator(nn.Module):
    """(scans, depth, features) -> (scans, classes) logits.

    A subclass takes `features`, `depth` and `classes` as keywords, and implements `classify`.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(features))
        self.register_buffer("spread", torch.ones(features))

    def standardise(self, training: Iterable[Tensor]) -> None:
        """Scale inputs by the statistics of batches of stacks, without blowing up idle features."""
        self._scale_by(reduce(torch.add, map(self._power_sums, training)))

    def _power_sums(self, stacks: Tensor) -> Tensor:
        rows = self.view(stacks).flatten(0, 1).double()
        return torch.stack([(rows**power).sum(dim=0) for power in range(3)])

    def _scale_by(self, sums: Tensor) -> None:
        _, mean, square = sums / sums[0]
        deviation = (square - mean**2).clamp(min=0).sqrt()
        self.centre.copy_(mean)
        self.spread.copy_(deviation + 0.1 * deviation.mean() + 1e-6)

    def forward(self, stacks: Tensor) -> Tensor:
        return self.classify((self.view(stacks) - self.centre) / self.spread)

    def opinions(self, stacks: Tensor) -> list[Tensor]:
        """The logits of each part that has a loss of its own."""
        return [self(stacks)]

    def view(self, stacks: Tensor) -> Tensor:
        """What is standardised and classified; by default, the stacks themselves."""
        return stacks

    def classify(self, stacks: Tensor) -> Tensor:
        raise NotImplementedError


class Committee(Aggregator):
    """The mean logits of aggregators that each see their own stretch of the features.

    Each learns alone. One loss would follow the tuned features, which fit the training scans best.
    A `guest` has an equal say and sees every feature, but has learned already and learns no more.
    """

    def __init__(
        self, members: Sequence[Aggregator], widths: Sequence[int], guest: Aggregator | None = None
    ) -> None:
        super().__init__(0)
        self.members: Any = nn.ModuleList(members)
        self.guest = guest and guest.requires_grad_(False)
        self.stretches = [slice(*ends) for ends in pairwise(accumulate(widths, initial=0))]

    def _power_sums(self, stacks: Tensor) -> Tensor:
        shares = zip(self.members, self.stretches, strict=True)
        return torch.cat([member._power_sums(stacks[..., own]) for member, own in shares], dim=1)

    def _scale_by(self, sums: Tensor) -> None:
        shares = sums.split([len(member.centre) for member in self.members], dim=1)
        for member, own in zip(self.members, shares, strict=True):
            member._scale_by(own)

    def opinions(self, stacks: Tensor) -> list[Tensor]:
        shares = zip(self.members, self.stretches, strict=True)
        return [member(stacks[..., own]) for member, own in shares]

    def forward(self, stacks: Tensor) -> Tensor:
        guests = [self.guest(stacks)] if self.guest else []
        return torch.stack(self.opinions(stacks) + guests).mean(dim=0)


def output_layer(features: int, classes: int) -> nn.Linear:
    """A last layer that starts undecided, so that short training leaves no random part in it."""
    layer = nn.Linear(features, classes)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Vote(Aggregator):
    """2D only: average the slice classifier's probabilities. Stage 2 has nothing to train."""

    def __init__(self, *, features: int, depth: int, classes: int) -> None:
        super().__init__(features)
        self.slice_head = output_layer(features, classes)

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.slice_head(stacks)
        return (logits.softmax(dim=-1).mean(dim=1) + 1e-12).log()


class StrongestSlice(Vote):
    """The slice classifier's most evidence, on any slice, for each class against the first."""

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.slice_head(stacks)
        return (logits - logits[..., :1]).amax(dim=1)


class Moments(Aggregator):
    """A linear model of each feature's mean, maximum and spread over the slices.

    The spread compares a scan's slices with each other, which cancels much of its anatomy.
    """

    def __init__(self, *, features: int, depth: int, classes: int, dropout: float = 0.3) -> None:
        super().__init__(3 * features)
        self.head = nn.Sequential(nn.Dropout(dropout), output_layer(3 * features, classes))

    def view(self, stacks: Tensor) -> Tensor:
        spread = (stacks.var(dim=1, correction=0) + 1e-8).sqrt()
        return torch.cat([stacks.mean(dim=1), stacks.amax(dim=1), spread], dim=1)[:, None]

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.head(stacks[:, 0])
        return logits


class Mlp(Aggregator):
    """An MLP over the concatenated embeddings (Garg et al., 2025)."""

    def __init__(
        self, *, features: int, depth: int, classes: int, width: int = 128, dropout: float = 0.3
    ) -> None:
        super().__init__(features)
        self.layers = nn.Sequential(
            nn.Flatten(),
            nn.Linear(depth * features, width),
            nn.ReLU(),
            nn.Dropout(dropout),
            output_layer(width, classes),
        )

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.layers(stacks)
        return logits


class Conv1d(Aggregator):
    """A convolution along the slices, then each filter's strongest response (Garg et al., 2025)."""

    def __init__(
        self, *, features: int, depth: int, classes: int, width: int = 64, dropout: float = 0.3
    ) -> None:
        super().__init__(features)
        self.filters = nn.Sequential(nn.Conv1d(features, width, 3, padding=1), nn.ReLU())
        self.head = nn.Sequential(nn.Dropout(dropout), output_layer(width, classes))

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.head(self.filters(stacks.transpose(1, 2)).amax(dim=2))
        return logits


class GatedAttention(Aggregator):
    """Average the slices with learned weights (Ilse et al., 2018)."""

    def __init__(
        self, *, features: int, depth: int, classes: int, width: int = 64, dropout: float = 0.3
    ) -> None:
        super().__init__(features)
        self.dropout = nn.Dropout(dropout)
        self.content = nn.Linear(features, width)
        self.gate = nn.Linear(features, width)
        self.score = nn.Linear(width, 1)
        self.head = output_layer(features, classes)

    def classify(self, stacks: Tensor) -> Tensor:
        scores = self.score(self.content(stacks).tanh() * self.gate(stacks).sigmoid())
        logits: Tensor = self.head(self.dropout((scores.softmax(dim=1) * stacks).sum(dim=1)))
        return logits


class Gru(Aggregator):
    """The CNN-RNN baseline: a two-way GRU along the slices (Cho et al., 2014)."""

    def __init__(
        self, *, features: int, depth: int, classes: int, width: int = 64, dropout: float = 0.3
    ) -> None:
        super().__init__(features)
        self.gru = nn.GRU(features, width, batch_first=True, bidirectional=True)
        self.head = nn.Sequential(nn.Dropout(dropout), output_layer(2 * width, classes))

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.head(self.gru(stacks)[0].amax(dim=1))
        return logits


class Transformer(Aggregator):
    """Self-attention across slices, with a learned position for each (Vaswani et al., 2017)."""

    def __init__(
        self, *, features: int, depth: int, classes: int, width: int = 64, dropout: float = 0.1
    ) -> None:
        super().__init__(features)
        self.project = nn.Linear(features, width)
        self.positions = nn.Parameter(0.02 * torch.randn(depth, width))
        self.layer = nn.TransformerEncoderLayer(
            width, 4, 2 * width, dropout, batch_first=True, norm_first=True
        )
        self.head = output_layer(width, classes)

    def classify(self, stacks: Tensor) -> Tensor:
        logits: Tensor = self.head(self.layer(self.project(stacks) + self.positions).amax(dim=1))
        return logits
