"""The stages that learn from whole scans: aggregate, finetune and volume."""

from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn

from callbacks.hand_off import SLICE_HEAD
from callbacks.history import best_epoch
from datamodules.base import FoldDataModule
from datamodules.embeddings import VolumeEmbeddingDataModule
from lightning_modules.aggregator_module import AggregatorModule
from lightning_modules.base import parameter_count
from lightning_modules.pipeline.context import Context, build
from lightning_modules.pipeline.embedding import Embedded, embed_shelved, embed_tuned
from lightning_modules.pipeline.slice_stage import example_slices, learned_this_task
from lightning_modules.volume_classifier import VolumeClassifier
from slicestack.cohort.encoders import Provenance
from slicestack.cohort.folds import Exposed
from slicestack.cohort.tasks import Task
from slicestack.errors import require
from slicestack.files import atomic, digest
from slicestack.networks.aggregators import Aggregator, Committee, StrongestSlice, Vote
from slicestack.networks.embedder import Embedder
from slicestack.networks.two_stage import TwoStage
from slicestack.terminal import say


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A fold's networks, before they are calibrated and exported."""

    head: nn.Module
    embedded: Embedded | None  # None for a 3D network.
    shelved: Path | None  # Stage 1's encoder, on which the embeddings rest.
    learned_from: Exposed
    parameters: dict[str, int]


def aggregate(context: Context, encoder: Path) -> Trained:
    settings, provenance = context.settings, Provenance.read(encoder)
    context.histories.update(provenance.histories)
    embedded = embed_shelved(context, encoder, provenance)
    sizes = {"depth": settings.data.depth, "classes": len(context.fold.task.classes)}
    torch.manual_seed(settings.seed)
    heads = [build(settings.aggregator, features=width, **sizes) for width in embedded.widths]
    parameters = {"encoder": provenance.parameters}
    head: Aggregator
    if settings.stage.name == "slice" or isinstance(heads[0], Vote):
        _require_same_classes(context.fold.task, encoder, provenance)
        head = Vote(features=sum(embedded.widths), **sizes)
        parameters["slice head"] = _adopt_slice_head(head, encoder)
    else:
        guest = None
        if settings.aggregate.slice_head and learned_this_task(encoder, settings, context.fold):
            guest = StrongestSlice(features=sum(embedded.widths), **sizes)
            parameters["slice head"] = _adopt_slice_head(guest, encoder)
        head = Committee(heads, embedded.widths, guest) if guest or len(heads) > 1 else heads[0]
        _fit_aggregator(context, head, heads[embedded.networks :], embedded)
        parameters["aggregator"] = sum(map(parameter_count, heads))
    return Trained(
        head=head,
        embedded=embedded,
        shelved=encoder,
        learned_from=context.fold.exposed | provenance.learned_from,
        parameters=parameters,
    )


def finetune(context: Context, trained: Trained) -> Trained:
    """Tune a copy of both stages together, and keep it only if validation improves."""
    start = trained.embedded
    assert start is not None
    assert isinstance(trained.head, Aggregator)
    network = TwoStage(
        Embedder.load(start.encoder), deepcopy(trained.head), context.settings.finetune.blocks
    )
    _fit_whole_scans(context, "finetune", network, start.identity, mirror=start.mirror)
    before, after = (
        best_epoch(context.histories[stage])["val_auroc"] for stage in ("aggregate", "finetune")
    )
    verdict = "kept" if after > before else "dropped"
    say(f"Fine-tuning is {verdict}: validation AUROC {before:.3f} before, {after:.3f} after.")
    if after <= before:
        return trained
    tuned = context.folder / "checkpoints" / "tuned-encoder"
    with atomic(tuned) as draft:
        network.encoder.freeze().save(draft, example_slices(context))
    return replace(trained, head=network.aggregator, embedded=embed_tuned(context, start, tuned))


def volume(context: Context) -> Trained:
    torch.manual_seed(context.settings.seed)
    network = build(context.settings.network, classes=len(context.fold.task.classes))
    _fit_whole_scans(context, "volume", network)
    return Trained(
        head=network,
        embedded=None,
        shelved=None,
        learned_from=context.fold.exposed,
        parameters={"3D network": parameter_count(network)},
    )


def _require_same_classes(task: Task, encoder: Path, provenance: Provenance) -> None:
    require(
        digest(provenance.groups) == digest([*task.groups.items()]),
        f"aggregator=vote uses the slice classifier of {encoder}, which has other classes. "
        f"Run stage=slice with task={task.name}.",
    )


def _adopt_slice_head(vote: Vote, encoder: Path) -> int:
    """Stage 1's head reads the first features of an embedding. Returns its parameter count."""
    stored = load_file(encoder / SLICE_HEAD)
    weight, bias = stored["slice_head.weight"], stored["slice_head.bias"]
    vote.slice_head.weight.data[:, : weight.shape[1]] = weight
    vote.slice_head.bias.data[:] = bias
    return weight.numel() + bias.numel()


def _fit_aggregator(
    context: Context, head: Aggregator, of_histograms: list[Aggregator], embedded: Embedded
) -> None:
    recipe, seed = context.settings.aggregate, context.settings.seed
    data = VolumeEmbeddingDataModule(
        context.fold, context.store, embedded.store, batch_size=recipe.batch_size, seed=seed
    )
    if recipe.standardise:
        head.standardise(data.training_stacks())
    module = AggregatorModule(
        head,
        context.schedule("aggregate", data),
        context.class_counts,
        lr_factors=dict.fromkeys(of_histograms, recipe.histogram_lr_factor),
    )
    context.fit(module, data, on=embedded.identity)


def _fit_whole_scans(
    context: Context, stage: str, network: nn.Module, on: str = "", *, mirror: bool = False
) -> None:
    batch_size, seed = getattr(context.settings, stage).batch_size, context.settings.seed
    data = FoldDataModule(
        context.fold, context.store, batch_size=batch_size, seed=seed, mirror=mirror
    )
    schedule = context.schedule(stage, data)
    context.fit(
        VolumeClassifier(network, context.augmentation, schedule, context.class_counts), data, on=on
    )
