"""Stage 2's data: each scan as a stack of stored embeddings."""

import numpy as np

from datamodules.base import FoldDataModule
from slicestack.cohort.embeddings import EmbeddingStore
from slicestack.cohort.folds import Fold
from slicestack.cohort.store import SliceStore
from slicestack.scans.scan import Array


class VolumeEmbeddingDataModule(FoldDataModule):
    def __init__(
        self,
        fold: Fold,
        store: SliceStore,
        embeddings: EmbeddingStore,
        *,
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(fold, store, batch_size=batch_size, seed=seed)
        self.embeddings = embeddings
        self.val_batch_size = 128

    def rows(self, side: str, number: int) -> Array:
        return self.embeddings.embeddings(self.cases[side][number].facts)

    def moments(self) -> tuple[Array, Array]:
        """Each feature's mean and standard deviation over the training scans."""
        count = len(self.cases["train"])
        scans = (self.rows("train", number).astype(np.float64) for number in range(count))
        mean, square = sum(np.stack([s.mean(axis=0), (s**2).mean(axis=0)]) for s in scans) / count  # type: ignore[misc]
        return mean, np.sqrt((square - mean**2).clip(0))
