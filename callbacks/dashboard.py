"""Weights & Biases: one run a job, offline unless asked, with nothing that names a scan."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from callbacks.history import History
from conf.schema import Settings
from slicestack.errors import UserError
from slicestack.evaluation import curves
from slicestack.evaluation.metrics import METRICS
from slicestack.evaluation.report import Report

_PATHS = ("split.file", "encoder.weights", "encoder.checkpoint", "data.series")
_RECORD_NOTHING_ELSE: dict[str, Any] = {
    "console": "off",
    "disable_git": True,
    "disable_code": True,
    "disable_job_creation": True,
    "save_code": False,
    "host": "slicestack",
    "program": "slicestack-train",
    "silent": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_disable_machine_info": True,
    "x_save_requirements": False,
}


class Dashboard:
    """Logs to a W&B run, or with none does nothing."""

    def __init__(self, run: Any = None, *, log_scans: bool = False) -> None:
        self.run, self.log_scans = run, log_scans
        self.logged: dict[str, int] = {}

    def log_curve(self, name: str, rows: Sequence[Mapping[str, float]]) -> None:
        """Log the epochs of one stage that are not yet logged."""
        if self.run is None:
            return
        if name not in self.logged:
            self.run.define_metric(f"{name}/*", step_metric=f"{name}/epoch")
        for row in rows[self.logged.get(name, 0) :]:
            self.run.log({f"{name}/{key}": value for key, value in row.items()})
        self.logged[name] = len(rows)

    def log_result(self, report: Report) -> None:
        if self.run is None:
            return
        import wandb

        for name, rows in report.histories.items():
            self.log_curve(name, rows)
        test = report.predictions.on("test")
        roc = [
            [c, *point]
            for c, line in curves.by_class(curves.roc, test).items()
            for point in line.tolist()
        ]
        panels: dict[str, Any] = {
            "test/roc": wandb.plot_table(
                "wandb/area-under-curve/v0",
                wandb.Table(["class", "fpr", "tpr"], roc),
                {"x": "fpr", "y": "tpr", "class": "class"},
                {"title": "ROC", "x-axis-title": "1 - specificity", "y-axis-title": "sensitivity"},
            ),
            "test/confusion_matrix": wandb.plot.confusion_matrix(
                y_true=test.targets.tolist(),
                preds=test.predicted.tolist(),
                class_names=test.classes,
            ),
        }
        if self.log_scans:
            called = [
                [r.scan, r.patient, test.classes[r.target], test.classes[r.predicted]] for r in test
            ]
            panels["test/scans"] = wandb.Table(["scan", "patient", "label", "prediction"], called)
        self.run.log(panels)
        self.run.summary.update(
            {
                f"{side}/{name}": report.metrics[side][name]
                for side in ("val", "test")
                for name in METRICS
            }
        )


class LiveCurve(pl.Callback):
    def __init__(self, dashboard: Dashboard, name: str, history: History) -> None:
        self.dashboard, self.name, self.history = dashboard, name, history

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.dashboard.log_curve(self.name, self.history.rows)


@contextmanager
def open_dashboard(settings: Settings, folder: Path, name: str, group: str) -> Iterator[Dashboard]:
    """The run is finished on failure too, or a sweep's next job would be merged into it."""
    logger = settings.logger
    if logger.mode == "disabled":
        yield Dashboard()
        return
    os.environ["WANDB_ERROR_REPORTING"] = "false"
    import wandb

    config = {key: value for key, value in settings.deciding().items() if key not in _PATHS}
    try:
        run = wandb.init(
            mode=logger.mode,
            dir=folder,
            project=logger.project,
            entity=logger.entity,
            group=logger.group or group,
            name=name,
            job_type=settings.stage.name,
            tags=["synthetic"] if settings.data.phantom else [],
            config=config,
            reinit="create_new",
            settings=wandb.Settings(login_timeout=10, **_RECORD_NOTHING_ELSE),
        )
    except wandb.Error as error:
        raise UserError(
            f"W&B did not start ({error}). Run `wandb login`, or set logger=csv."
        ) from error
    exit_code = 1
    try:
        yield Dashboard(run, log_scans=logger.log_scans)
        exit_code = 0
    finally:
        run.finish(exit_code)
