"""What the data modules share: seeded epochs, dealt out over the ranks."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from slicestack.cohort.folds import Fold
from slicestack.cohort.store import SliceStore
from slicestack.scans.prepare import alternated
from slicestack.scans.scan import Array


class Stacks(NamedTuple):
    """Whole scans. `distinct[places]` is their (scans, depth, ...) stacks."""

    distinct: Tensor  # Each distinct slice of these scans once: its pixels, or its embedding.
    places: Tensor
    targets: Tensor
    numbers: Tensor  # Which scans of their side these are.


class _Batches(Dataset[Any]):
    def __init__(self, load: Callable[[Array], Any], plans: Sequence[Array]) -> None:
        self.load, self.plans = load, plans

    def __len__(self) -> int:
        return len(self.plans)

    def __getitem__(self, index: int) -> Any:
        return self.load(self.plans[index])


class FoldDataModule(pl.LightningDataModule):
    """Batches of a fold's training and validation scans. It is never given the test scans.

    A batch is copied straight out of mapped files, which needs no worker processes.
    """

    def __init__(
        self, fold: Fold, store: SliceStore, *, batch_size: int, seed: int, mirror: bool = False
    ) -> None:
        super().__init__()
        self.store, self.batch_size, self.seed, self.mirror = store, batch_size, seed, mirror
        self.cases = {side: fold.cases(side) for side in ("train", "val")}
        self.targets = {side: fold.targets(cases) for side, cases in self.cases.items()}
        self.val_batch_size = batch_size
        self.on_device = False  # Whether training batches are cut on the device.

    def items(self, random: np.random.Generator) -> Array:
        """One epoch's training items, one a row. By default they are the scans' numbers."""
        return np.arange(len(self.cases["train"]))

    def shuffled(self, items: Array, random: np.random.Generator) -> Array:
        return random.permutation(items)

    def training_batch(self, items: Array) -> Any:
        return self.stacks("train", items)

    def rows(self, side: str, number: int) -> Array:
        """What stands for each distinct slice of one scan."""
        slices = self.store.slices(self.cases[side][number].facts)
        return alternated(slices) if self.mirror else slices

    def stacks(self, side: str, numbers: Array) -> Stacks:
        scans = [self.rows(side, number) for number in numbers]
        starts = np.cumsum([0, *map(len, scans)])[:-1, None]
        places = starts + [self.store.preparation.positions(len(scan)) for scan in scans]
        arrays = (np.concatenate(scans), places, self.targets[side][numbers], numbers)
        return Stacks(*map(torch.from_numpy, arrays))

    def steps(self, ranks: int) -> int:
        """Updates in an epoch. A last, short batch is left to another epoch's shuffle."""
        return max(1, len(self.items(np.random.default_rng(0))) // (self.batch_size * ranks))

    def plan(self, epoch: int, rank: int, ranks: int) -> list[Array]:
        """One rank's batches of one epoch. They depend on nothing but the seed."""
        random = np.random.default_rng([self.seed, epoch])
        items = self.shuffled(self.items(random), random)
        steps, size = self.steps(ranks), min(self.batch_size, math.ceil(len(items) / ranks))
        order = np.arange(steps * ranks * size).reshape(steps, ranks, size) % len(items)
        return list(items[order[:, rank]])

    def train_dataloader(self) -> DataLoader[Any]:
        assert self.trainer is not None
        plans = self.plan(
            self.trainer.current_epoch, self.trainer.global_rank, self.trainer.world_size
        )
        return self._loader(self.training_batch, plans, pin=not self.on_device)

    def val_dataloader(self) -> DataLoader[Any]:
        """Ranks share the scans without padding; one left without any repeats the first."""
        assert self.trainer is not None
        everything = np.arange(len(self.cases["val"]))
        own = everything[self.trainer.global_rank :: self.trainer.world_size]
        own = own if len(own) else everything[:1]
        plans = np.array_split(own, math.ceil(len(own) / self.val_batch_size))
        return self._loader(lambda numbers: self.stacks("val", numbers), plans)

    def _loader(
        self, load: Callable[[Array], Any], plans: Sequence[Array], *, pin: bool = True
    ) -> DataLoader[Any]:
        assert self.trainer is not None
        on_gpu = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(_Batches(load, plans), batch_size=None, pin_memory=on_gpu and pin)
