"""Stage 1's data: bags of slices, each with its scan's label."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from datamodules.base import FoldDataModule
from slicestack.cohort.folds import Fold
from slicestack.cohort.masks import outline_side
from slicestack.cohort.store import SliceStore
from slicestack.networks.losses import UNKNOWN
from slicestack.scans.scan import Array

_MOST_TURNS = 6  # Of one masked scan in an epoch, or a few would be learned by heart.


class Bags(NamedTuple):
    slices: Tensor  # (bags, bag, size, size) as uint8.
    targets: Tensor  # (bags,)
    marked: Tensor  # (bags, bag): 1 on a lesion, 0 off it, UNKNOWN without a mask.
    outlines: Tensor | None  # (bags, bag, side, side) as uint8, if any training scan has some.
    outlined: Tensor  # (bags,): whose `outlines` are known.


class SliceDataModule(FoldDataModule):
    """A bag is `bag` slices spread over one scan, so that it is likely to meet any lesion.

    It is at most half a scan, or a batch of thin scans would be a few near-copies.
    An epoch has a turn for every scan, each of equally many bags, so class weights from scan
    counts hold. With bags of one, as in the paper, a turn has one for each of the depth's places.
    """

    def __init__(
        self,
        fold: Fold,
        store: SliceStore,
        *,
        batch_size: int,
        bag: int,
        masks: bool,
        seed: int,
        outlines: bool = False,
        masked_share: float = 0,
        on_device: bool = False,
    ) -> None:
        self.counts = np.array([case.facts.distinct for case in fold.cases("train")])
        span = store.preparation.depth if bag == 1 else math.ceil(self.counts.mean())
        self.bag = min(bag, math.ceil(span / 2), batch_size)
        self.rounds = math.ceil(span / self.bag)
        self.starts = self.counts.cumsum() - self.counts
        self.masked = np.array([masks and case.masked for case in fold.cases("train")])
        self.marked = np.full(self.counts.sum(), UNKNOWN, np.int8)
        for number in np.flatnonzero(self.masked):
            start, lesions = self.starts[number], fold.cases("train")[number].lesions
            self.marked[start : start + self.counts[number]] = lesions
        self.masked_share = masked_share
        self.outlined = np.array([outlines and case.outlined for case in fold.cases("train")])
        super().__init__(fold, store, batch_size=batch_size // self.bag, seed=seed)
        self.val_batch_size = max(1, 2 * batch_size // span)
        self.on_device = on_device

    def items(self, random: np.random.Generator) -> Array:
        """(bags, 1 + bag): a scan's number, then its slices, one from each stretch of the scan."""
        numbers = self._turns(random)
        scans, drawn = len(numbers), self.bag * self.rounds
        heights = (np.arange(drawn) + random.random((scans, 1))) / drawn
        slices = (heights * self.counts[numbers, None]).astype(int).reshape(scans, self.bag, -1)
        bags = random.permuted(slices, axis=2).swapaxes(1, 2).reshape(-1, self.bag)
        return np.column_stack([numbers.repeat(self.rounds), bags])

    def _turns(self, random: np.random.Generator) -> Array:
        """Every scan's number, but where masks are rare some yield to a masked one of their class.

        A mask teaches far more than a label. Class shares stay, so the class weights hold.
        """
        numbers, targets = np.arange(len(self.counts)), self.targets["train"]
        for target in np.unique(targets[self.masked]):
            masked, plain = (
                np.flatnonzero((targets == target) & has) for has in (self.masked, ~self.masked)
            )
            wanted = int(self.masked_share * (len(masked) + len(plain)))
            if (lacking := min(wanted, _MOST_TURNS * len(masked)) - len(masked)) > 0:
                extra = np.resize(random.permutation(masked), lacking)
                numbers[random.choice(plain, lacking, replace=False)] = extra
        return numbers

    def shuffled(self, items: Array, random: np.random.Generator) -> Array:
        """Spread each class's bags evenly over the epoch.

        A batch holds only a few scans. If all were ill, batch norm would subtract the illness.
        """
        items = random.permutation(items)
        if self.bag == 1:
            return items
        targets, moments = self.targets["train"][items[:, 0]], np.zeros(len(items))
        for target, count in zip(*np.unique(targets, return_counts=True), strict=True):
            moments[targets == target] = (np.arange(count) + random.random()) / count
        return items[moments.argsort()]

    def training_batch(self, items: Array) -> Bags:
        numbers, places = items[:, 0], self.starts[items[:, :1]] + items[:, 1:]
        if self.on_device:
            index = torch.from_numpy(places).to(self.resident.device, non_blocking=True)
            slices = self.resident[index]
        else:
            bags = [self.rows("train", number)[bag] for number, *bag in items.tolist()]
            slices = torch.from_numpy(np.stack(bags))
        return Bags(
            slices=slices,
            targets=torch.from_numpy(self.targets["train"][numbers]),
            marked=torch.from_numpy(self.marked[places]),
            outlines=torch.from_numpy(self._outlines(items)) if self.outlined.any() else None,
            outlined=torch.from_numpy(self.outlined[numbers]),
        )

    def outlined_sample(self, count: int) -> tuple[Tensor, Tensor]:
        """Up to `count` training slices with a lesion, and their outlines, as uint8."""
        numbers = np.arange(len(self.counts)).repeat(self.counts)
        places = np.flatnonzero((self.marked == 1) & self.outlined[numbers])
        places = np.random.default_rng(self.seed).permutation(places)[:count]
        pairs = [(numbers[place], place - self.starts[numbers[place]]) for place in places]
        slices = np.stack([self.rows("train", number)[index] for number, index in pairs])
        return torch.tensor(slices), torch.tensor(np.stack([self._drawn(n)[i] for n, i in pairs]))

    def _drawn(self, number: int) -> Array:
        case = self.cases["train"][number]
        return self.store.outlines(case.facts, case.outlines)

    def _outlines(self, items: Array) -> Array:
        side = outline_side(self.store.preparation)
        outlines = np.zeros((len(items), self.bag, side, side), np.uint8)
        for target, (number, *bag) in zip(outlines, items.tolist(), strict=True):
            if self.outlined[number]:
                target[:] = self._drawn(number)[bag]
        return outlines

    @cached_property
    def resident(self) -> Tensor:
        """Every training slice, on the training device."""
        assert self.trainer is not None
        size, device = self.store.preparation.size, self.trainer.strategy.root_device
        slices = torch.empty(len(self.marked), size, size, dtype=torch.uint8, device=device)
        for number, part in enumerate(slices.split(self.counts.tolist())):
            part.copy_(torch.tensor(self.rows("train", number)))
        return slices
