"""Stage 1: finding or training the encoder."""

from copy import deepcopy
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from callbacks.hand_off import EncoderHandOff
from conf.schema import ADDED, Settings, as_path
from datamodules.slices import SliceDataModule
from lightning_modules.base import parameter_count
from lightning_modules.pipeline.context import Context
from lightning_modules.slice_classifier import SliceClassifier
from lightning_modules.slice_contrast import SliceContrast
from slicestack.cohort.encoders import Provenance, Shelf, shelf_for
from slicestack.cohort.folds import Fold
from slicestack.cohort.tasks import Task, make_task
from slicestack.errors import UserError, require
from slicestack.evaluation.runs import FoldRecord
from slicestack.files import digest, file_digest, locked
from slicestack.networks.encoder import Encoder
from slicestack.networks.outliner import Outliner
from slicestack.networks.pretrained import check_name, find_weights
from slicestack.scans.prepare import Preparation
from slicestack.scans.scan import Array
from slicestack.terminal import say


def starting_weights(settings: Settings) -> Path | None:
    """Random weights are used only when asked for."""
    choice = settings.encoder
    check_name(choice.name)
    if choice.weights:
        file = as_path(choice.weights)
        require(file.is_file(), f"{file} is not a file. Check encoder.weights.")
        return file
    return find_weights(choice.name) if choice.pretrained else None


def starting_point(settings: Settings) -> str | None:
    """A local weights file counts by its content, not by its name."""
    weights = settings.encoder.weights
    return file_digest(as_path(weights)) if weights else None


def taught_outlines(settings: Settings, fold: Fold) -> list[tuple[str, str]]:
    """Names the outlines that any task could learn from, so that a redrawn mask is noticed."""
    return sorted(
        (case.facts.fingerprint, case.outlines)
        for case in fold.cohort
        if settings.slice.outlining and case.outlined
        if fold.split.side(case, fold.number) == "train"
    )


def existing_encoder(settings: Settings, fold: Fold, command: str) -> Path:
    """The encoder that was named, else this task's, else that of the data's default task."""
    if settings.encoder.checkpoint:
        return _checked(named_encoder(as_path(settings.encoder.checkpoint)), settings, fold)
    usual = make_task(settings.data.default_task, (case.entry.label for case in fold.cohort))
    older, recipes = settings, [_recipe(settings, fold)]
    for added in ADDED:  # As each older release would have trained it.
        for key, before in added.items():
            older = older.updated(key, before)
        recipes.append(_recipe(older, fold))
    for task in (fold.task, usual):
        if found := _shelf(settings, fold, task).find(recipes, settings.seed):
            return _checked(found, settings, fold)
    raise UserError(
        f"No encoder fits this data, split and these settings. Make one with:\n  {command}"
    )


def trained_encoder(context: Context) -> Path:
    """Train this run's encoder, unless another job has trained the very same one."""
    settings, fold = context.settings, context.fold
    folder = _shelf(settings, fold, fold.task).place(_recipe(settings, fold), settings.seed)
    with locked(folder):
        if folder.exists():
            return _checked(folder, settings, fold)
        _train(context, folder)
    return folder


def learned_this_task(encoder: Path, settings: Settings, fold: Fold) -> bool:
    """Equal class names are not enough: in another table, 0 and 1 may mean something else."""
    return encoder.resolve().parent.name == _shelf(settings, fold, fold.task).folder.name


def example_slices(context: Context) -> Array:
    """Two training slices, to trace and check an ONNX graph with."""
    slices = context.store.slices(context.fold.cases("train")[0].facts)
    return np.array(slices[[0, len(slices) // 2]])


def _train(context: Context, folder: Path) -> None:
    settings, fold, recipe = context.settings, context.fold, context.settings.slice
    torch.manual_seed(settings.seed)
    weights = starting_weights(settings)
    encoder = Encoder(
        name=settings.encoder.name,
        size=settings.data.size,
        weights=weights,
        drop_stages=settings.encoder.drop_stages,
        centred=recipe.centred,
    )
    start = deepcopy(encoder.backbone) if weights else None

    def slices(
        batch_size: int, bag: int, *, outlines: bool = False, masked_share: float = 0
    ) -> SliceDataModule:
        return SliceDataModule(
            fold,
            context.store,
            batch_size=batch_size,
            bag=bag,
            masks=recipe.masks,
            outlines=outlines,
            masked_share=masked_share,
            on_device=settings.trainer.store_on_device,
            seed=settings.seed,
        )

    def provenance(identity: str) -> Provenance:
        return Provenance(
            identity=identity,
            task=fold.task.name,
            groups=list(fold.task.groups.items()),
            preparation=asdict(context.store.preparation),
            seed=settings.seed,
            recipe=_recipe(settings, fold),
            learned_from=fold.exposed,
            histories=context.histories,
            parameters=parameter_count(encoder),
            flipped=settings.augment.flip,
        )

    if settings.contrastive.epochs:
        data = slices(settings.contrastive.batch_size, 1)
        context.fit(
            SliceContrast(encoder, context.augmentation, context.schedule("contrastive", data)),
            data,
        )
    data = slices(
        recipe.batch_size, recipe.bag, outlines=recipe.outlining, masked_share=recipe.masked_share
    )
    module = SliceClassifier(
        encoder,
        context.augmentation,
        context.schedule("slice", data),
        context.class_counts,
        multi_instance=recipe.multi_instance,
        outliner=Outliner(encoder.features) if data.outlined.any() else None,
        head_lr_factor=recipe.head_lr_factor,
        compiled=settings.trainer.compile,
    )
    hand_off = EncoderHandOff(folder, data, example_slices(context), start, provenance)
    context.fit(module, data, extras=[hand_off])


def _shelf(settings: Settings, fold: Fold, task: Task) -> Shelf:
    choice = settings.encoder
    key = (
        fold.identity,
        settings.data.preparation.key,
        choice.name,
        choice.drop_stages,
        choice.pretrained,
        starting_point(settings),
        [*task.groups.items()],
    )
    return shelf_for(as_path(settings.work_dir), task.name, *key)


def _recipe(settings: Settings, fold: Fold) -> str:
    """A setting at the schema's default is left out, as in encoders from before that setting."""
    parts = (settings.slice, settings.contrastive, settings.augment, settings.trainer)
    plain = [part.model_dump(exclude_defaults=True) for part in parts]
    return digest(plain, *taught_outlines(settings, fold))[:8]


def named_encoder(path: Path) -> Path:
    """An encoder's folder, from itself, a file in it, or the run that used it."""
    require(path.exists(), f"{path} does not exist. Check encoder.checkpoint.")
    folder = path if path.is_dir() else path.parent
    run = folder.parent if folder.name in ("checkpoints", "model") else folder
    return Path(FoldRecord.read(run).encoder or folder) if FoldRecord.exists(run) else folder


def _checked(folder: Path, settings: Settings, fold: Fold) -> Path:
    provenance = Provenance.read(folder)
    fold.refuse_leak(provenance.learned_from, f"The encoder {folder}")
    theirs, ours = Preparation(**provenance.preparation), settings.data.preparation
    require(
        (theirs.size, theirs.window, theirs.crop) == (ours.size, ours.window, ours.crop),
        f"{folder} needs its own data.size={theirs.size}, data.window={theirs.window} and "
        f"data.crop={str(theirs.crop).lower()}.",
    )
    say(f"Using the encoder trained for {provenance.task} with seed {provenance.seed}: {folder}")
    return folder
