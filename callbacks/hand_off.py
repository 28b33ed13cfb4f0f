"""The hand-off from stage 1 to stage 2."""

from collections.abc import Callable
from pathlib import Path

import pytorch_lightning as pl
from torch import nn

from lightning_modules.slice_classifier import SliceClassifier
from slicestack.cohort.encoders import Provenance
from slicestack.files import atomic, file_digest
from slicestack.networks.embedder import STARTING_WEIGHTS
from slicestack.networks.export import save_weights
from slicestack.scans.scan import Array

SLICE_HEAD = "slice_head.safetensors"


class EncoderHandOff(pl.Callback):
    """When stage 1 has finished, and only then, shelve its best encoder: frozen, and headless.

    `start` is the pretrained network as it was, for the frozen copy. `provenance` turns the hash of
    the weights into the record of what they learned from.
    """

    def __init__(
        self,
        folder: Path,
        example: Array,
        start: nn.Module | None,
        provenance: Callable[[str], Provenance],
    ) -> None:
        self.folder, self.example, self.start, self.provenance = folder, example, start, provenance

    def on_fit_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert isinstance(module, SliceClassifier)
        with atomic(self.folder) as draft:
            module.encoder.freeze().save(draft, self.example)
            save_weights(module.vote, draft / SLICE_HEAD)
            if self.start is not None:
                save_weights(self.start, draft / STARTING_WEIGHTS)
            self.provenance(file_digest(draft / "encoder.safetensors")).write(draft)
