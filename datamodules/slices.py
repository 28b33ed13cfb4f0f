"""Stage 1's data: bags of slices, each with its scan's label."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.base import FoldDataModule
from slicestack.cohort.folds import Fold
from slicestack.cohort.store import SliceStore
from slicestack.networks.losses import UNKNOWN
from slicestack.scans.scan import Array


class Bags(NamedTuple):
    slices: Tensor  # (bags, bag, size, size) as uint8.
    targets: Tensor  # (bags,)
    marked: Tensor  # (bags, bag): 1 on a lesion, 0 off it, UNKNOWN without a mask.


class SliceDataModule(FoldDataModule):
    """A bag is `bag` slices spread over one scan, so that it is likely to meet any lesion.

    Every scan gives equally many bags an epoch, so class weights from scan counts hold. With bags
    of one, as in the paper, that is one for each of the depth's places.
    """

    def __init__(
        self, fold: Fold, store: SliceStore, *, batch_size: int, bag: int, masks: bool, seed: int
    ) -> None:
        self.counts = np.array([case.facts.distinct for case in fold.cases("train")])
        span = store.preparation.depth if bag == 1 else math.ceil(self.counts.mean())
        self.bag = min(bag, span, batch_size)
        self.rounds = math.ceil(span / self.bag)
        self.masks = masks
        super().__init__(fold, store, batch_size=batch_size // self.bag, seed=seed)
        self.val_batch_size = max(1, 2 * batch_size // span)

    def items(self, random: np.random.Generator) -> Array:
        """(bags, 1 + bag): a scan's number, then its slices, one from each stretch of the scan."""
        scans, drawn = len(self.counts), self.bag * self.rounds
        heights = (np.arange(drawn) + random.random((scans, 1))) / drawn
        slices = (heights * self.counts[:, None]).astype(int).reshape(scans, self.bag, self.rounds)
        bags = random.permuted(slices, axis=2).swapaxes(1, 2).reshape(-1, self.bag)
        return np.column_stack([np.arange(scans).repeat(self.rounds), bags])

    def training_batch(self, items: Array) -> Bags:
        slices = np.stack([self.rows("train", number)[bag] for number, *bag in items.tolist()])
        marked = np.full(slices.shape[:2], UNKNOWN)
        for row, (number, *bag) in zip(marked, items.tolist(), strict=True):
            lesions = self.cases["train"][number].lesions
            if self.masks and lesions and any(lesions):
                row[:] = [lesions[index] for index in bag]
        return Bags(*map(torch.from_numpy, (slices, self.targets["train"][items[:, 0]], marked)))
