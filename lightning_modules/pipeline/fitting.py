"""One call of Lightning's `Trainer.fit`, in a form that can be sent to other ranks."""

import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pytorch_lightning as pl
import torch
from lightning_fabric.plugins.environments.cluster_environment import ClusterEnvironment
from pytorch_lightning.strategies import DDPStrategy

from callbacks.averaging import Averaging
from callbacks.checkpoint import AtomicCheckpointIO, LastCheckpoint
from callbacks.history import History
from datamodules.base import FoldDataModule
from lightning_modules.base import Classifier, Learner
from lightning_modules.pipeline.hardware import Precision


@dataclass(frozen=True, kw_only=True)
class Fitting:
    module: Learner
    data: FoldDataModule
    history: History
    checkpoint: Path
    pause: float  # The fewest seconds between checkpoints.
    accelerator: str
    precision: Precision

    def run(
        self, place: ClusterEnvironment, devices: int, extras: Sequence[pl.Callback] = ()
    ) -> None:
        """Train, or go on from the checkpoint. `extras` are the callbacks of rank 0 alone."""
        for chatty in (
            "pytorch_lightning",
            "lightning_fabric",
            "lightning.pytorch.utilities.rank_zero",
        ):
            logging.getLogger(chatty).setLevel(logging.ERROR)
        torch.backends.cudnn.deterministic = True
        ranks, schedule = place.world_size(), self.module.schedule
        averaging = [Averaging(schedule.epochs * schedule.steps)] if schedule.averaged else []
        last = LastCheckpoint(self.checkpoint, self.pause)
        with warnings.catch_warnings():
            # Advice on workers, loggers and modes, which does not apply to how we use Lightning.
            warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
            warnings.filterwarnings("ignore", "Grad strides do not match")
            trainer = pl.Trainer(
                accelerator=self.accelerator,
                devices=devices,
                num_nodes=ranks // devices,
                # Some timm networks keep layers of their head, which get no gradient; a static
                # graph allows for that.
                strategy=DDPStrategy(static_graph=True) if ranks > 1 else "auto",
                precision=self.precision,
                plugins=[place, AtomicCheckpointIO()],
                callbacks=[self.history, *averaging, *extras, last],
                max_epochs=schedule.epochs,
                limit_val_batches=None if isinstance(self.module, Classifier) else 0,
                reload_dataloaders_every_n_epochs=1,
                use_distributed_sampler=False,
                num_sanity_val_steps=0,
                logger=False,
                enable_progress_bar=False,
                enable_model_summary=False,
                default_root_dir=self.checkpoint.parent,
            )
            resume = self.checkpoint if self.checkpoint.exists() else None
            trainer.fit(self.module, datamodule=self.data, ckpt_path=resume, weights_only=True)
