"""Stage 2's data: each scan as a stack of stored embeddings."""

from collections.abc import Iterator

import numpy as np
from torch import Tensor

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

    def training_stacks(self) -> Iterator[Tensor]:
        """Each training scan once, as a batch of one."""
        for numbers in np.arange(len(self.cases["train"]))[:, None]:
            scan = self.stacks("train", numbers)
            yield scan.distinct[scan.places]
