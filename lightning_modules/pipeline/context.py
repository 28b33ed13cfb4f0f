"""What the stages of one fold work with."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate

from callbacks.dashboard import Dashboard, LiveCurve
from callbacks.history import History
from callbacks.progress import Progress
from conf.schema import Network, Recipe, Settings, as_path
from datamodules.base import FoldDataModule
from lightning_modules.base import Learner, Schedule
from lightning_modules.pipeline import hardware
from lightning_modules.pipeline.fitting import Fitting
from lightning_modules.pipeline.ranks import Crew, Place
from slicestack.cohort.caches import cache_folder
from slicestack.cohort.folds import Fold
from slicestack.cohort.store import SliceStore
from slicestack.errors import UserError
from slicestack.networks.augmentation import Augmentation

# Left to itself, a stage trains for about this many updates, within this range of epochs.
_UPDATES = 600
_FEWEST_EPOCHS, _MOST_EPOCHS = 4, 10
_AGGREGATE_PAUSE = 5  # Seconds. Saving an aggregator can take longer than its epoch.


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    store: SliceStore
    fold: Fold
    folder: Path
    crew: Crew
    dashboard: Dashboard
    histories: dict[str, list[dict[str, float]]] = field(default_factory=dict)

    @property
    def cache(self) -> Path:
        return cache_folder(as_path(self.settings.work_dir))

    @property
    def class_counts(self) -> torch.Tensor:
        return torch.tensor(self.fold.class_counts())

    @property
    def augmentation(self) -> Augmentation:
        augment, size = self.settings.augment, self.settings.data.size
        shift = 0.05 * size if augment.shift is None else augment.shift
        return Augmentation(**augment.model_dump(exclude={"shift"}), shift=shift)

    def schedule(self, stage: str, data: FoldDataModule) -> Schedule:
        recipe: Recipe = getattr(self.settings, stage)
        steps = data.steps(self._crew(stage).size)
        epochs = recipe.epochs or min(
            max(math.ceil(_UPDATES / steps), _FEWEST_EPOCHS), _MOST_EPOCHS
        )
        return Schedule(
            stage=stage,
            epochs=min(epochs, self.settings.trainer.max_epochs or epochs),
            steps=steps,
            lr=recipe.lr,
            weight_decay=recipe.weight_decay,
            one_cycle=recipe.schedule == "one_cycle",
            averaged=stage == "slice" and self.settings.slice.averaged,
            seed=self.settings.seed,
        )

    def fit(
        self,
        module: Learner,
        data: FoldDataModule,
        *,
        on: str = "",
        extras: Sequence[pl.Callback] = (),
    ) -> None:
        """Train one stage to its end, and leave its best weights in `module`.

        `on` names the encoder that the stage builds on, so that no checkpoint resumes on another.
        """
        stage, trainer = module.schedule.stage, self.settings.trainer
        history = History(self.folder / "logs" / f"{stage}.csv")
        fitting = Fitting(
            module=module,
            data=data,
            history=history,
            checkpoint=self.folder / "checkpoints" / f"{stage}{on and '-'}{on}.ckpt",
            pause=_AGGREGATE_PAUSE if stage == "aggregate" else 0,
            accelerator=hardware.accelerator(trainer),
            precision=hardware.precision(trainer, stage),
        )
        self.histories[stage] = history.rows
        name = curve_name(stage, self.fold.number, self.settings.split.folds)
        watching = [Progress(module.schedule, history), LiveCurve(self.dashboard, name, history)]
        self._crew(stage).fit(fitting, [*watching, *extras])

    def _crew(self, stage: str) -> Crew:
        """An aggregator is too small to gain from several devices."""
        return Crew(Place()) if stage == "aggregate" else self.crew


def curve_name(stage: str, fold: int, folds: int) -> str:
    return stage if folds == 1 else f"fold-{fold}-{stage}"


def build(network: Network, **sizes: int) -> Any:
    try:
        return instantiate(network.model_extra, **sizes)
    except InstantiationException as error:
        cause = error.__cause__ or error
        raise UserError(f"{network.name} cannot be built: {cause}. Check its settings.") from error
