"""The hand-off from stage 1 to stage 2."""

from collections.abc import Callable
from pathlib import Path

import pytorch_lightning as pl
import torch
from torch import nn

from datamodules.slices import SliceDataModule
from lightning_modules.slice_classifier import SliceClassifier
from slicestack.cohort.encoders import Provenance
from slicestack.files import atomic, file_digest
from slicestack.networks.embedder import OUTLINER, STARTING_WEIGHTS
from slicestack.networks.encoder import Encoder
from slicestack.networks.export import save_weights
from slicestack.networks.losses import outline_dice
from slicestack.scans.scan import Array
from slicestack.terminal import say

SLICE_HEAD = "slice_head.safetensors"

_LEAST_DICE = 0.2  # Measures of worse drawings are noise, which stage 2 would learn.
_SLICES_TO_JUDGE, _AT_ONCE = 128, 16


class EncoderHandOff(pl.Callback):
    """When stage 1 has finished, and only then, shelve its best encoder: frozen, and headless.

    `start` is the pretrained network as it was, for the frozen copy. `provenance` turns the hash of
    the weights into the record of what they learned from.
    """

    def __init__(
        self,
        folder: Path,
        data: SliceDataModule,
        example: Array,
        start: nn.Module | None,
        provenance: Callable[[str], Provenance],
    ) -> None:
        self.folder, self.data, self.example = folder, data, example
        self.start, self.provenance = start, provenance

    def on_fit_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert isinstance(module, SliceClassifier)
        with atomic(self.folder) as draft:
            module.encoder.freeze().save(draft, self.example)
            save_weights(module.vote, draft / SLICE_HEAD)
            if module.outliner is not None and self._draws_well(module.encoder, module.outliner):
                save_weights(module.outliner, draft / OUTLINER)
            if self.start is not None:
                save_weights(self.start, draft / STARTING_WEIGHTS)
            self.provenance(file_digest(draft / "encoder.safetensors")).write(draft)

    @torch.no_grad()
    def _draws_well(self, encoder: Encoder, outliner: nn.Module) -> bool:
        slices, outlines = self.data.outlined_sample(_SLICES_TO_JUDGE)
        cells = [encoder.laid_out(encoder.cells(batch)) for batch in slices.split(_AT_ONCE)]
        dice = outline_dice(outliner.cpu()(torch.cat(cells)), outlines[:, None] / 255)
        well = dice >= _LEAST_DICE
        verdict = "" if well else ": too poorly for stage 2 to measure lesions"
        say(f"Stage 1 draws the training scans' masks with a Dice score of {dice:.2f}{verdict}.")
        return well
