"""A true last checkpoint, which a kill or a full disk cannot leave half written."""

import io
import math
import signal
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins import TorchCheckpointIO

from slicestack.files import atomic


class AtomicCheckpointIO(TorchCheckpointIO):
    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        content = io.BytesIO()  # Writing to a file, torch would hide a full disk in a RuntimeError.
        torch.save(checkpoint, content)
        with atomic(Path(path)) as draft:
            draft.write_bytes(content.getbuffer())


class LastCheckpoint(pl.callbacks.Checkpoint):
    """Saves only at an epoch's end: a resume in the middle would repeat or skip batches.

    Until `pause` seconds have passed since a save, only the last epoch is saved. Several ranks
    would disagree on the time, so they must have no pause.
    """

    def __init__(self, path: Path, pause: float) -> None:
        self.path, self.pause, self.saved = path, pause, -math.inf
        self.on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        """Take SIGTERM back from Lightning, which would end the stage with exit code 0."""
        if signal.getsignal(signal.SIGTERM) is not self.on_sigterm:
            signal.signal(signal.SIGTERM, self.on_sigterm)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        last = trainer.current_epoch + 1 == trainer.max_epochs
        if last or time.monotonic() - self.saved >= self.pause:
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved = time.monotonic()
