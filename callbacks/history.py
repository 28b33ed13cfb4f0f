"""Each epoch's scores, and the weights of the best one."""

import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor

from lightning_modules.base import Learner
from slicestack.spreadsheet import write_csv


class History(pl.Callback):
    """Both live in the checkpoint, so a resumed stage has the same log and the same best epoch.

    When the stage ends, the module holds the best epoch's weights.
    """

    def __init__(self, log: Path) -> None:
        self.log_file = log
        self.rows: list[dict[str, float]] = []
        self.best: dict[str, Tensor] = {}
        self.started = self.trained = 0.0

    def on_train_epoch_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.started = time.perf_counter()

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if module.device.type == "cuda":  # It may still be many steps behind.
            torch.cuda.synchronize()
        self.trained = time.perf_counter()

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        assert isinstance(module, Learner)
        row = {"epoch": len(self.rows) + 1, **module.epoch_scores()}
        now = time.perf_counter()
        row["seconds"] = round(now - self.started, 3)
        row["val_seconds"] = round(now - self.trained, 3) if "val_loss" in row else 0
        row["candidate"] = int(module.schedule.settled(len(self.rows) + 1))
        self.rows.append(row)
        if row["candidate"] and best_epoch(self.rows) is row:
            self.best = {k: v.to("cpu", copy=True) for k, v in module.state_dict().items()}
        if trainer.is_global_zero:
            write_csv(self.log_file, [list(self.rows[0]), *(list(r.values()) for r in self.rows)])

    def on_fit_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        module.load_state_dict(self.best)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "best": self.best}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.rows[:], self.best = state_dict["rows"], state_dict["best"]


def best_epoch(rows: list[dict[str, float]]) -> dict[str, float]:
    """The candidate with the highest validation AUROC, then the lowest loss, then the latest."""
    return max(
        rows,
        key=lambda r: (r["candidate"], r.get("val_auroc", 0), -r.get("val_loss", 0), r["epoch"]),
    )
