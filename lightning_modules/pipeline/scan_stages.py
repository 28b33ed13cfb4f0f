"""The stages that learn from whole scans: aggregate, finetune and volume."""

from collections.abc import Callable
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
from lightning_modules.pipeline import hardware
from lightning_modules.pipeline.context import Context, build
from lightning_modules.pipeline.slice_stage import example_slices
from lightning_modules.volume_classifier import VolumeClassifier
from slicestack.cohort.embeddings import EmbeddingStore
from slicestack.cohort.encoders import Provenance
from slicestack.cohort.folds import Exposed
from slicestack.cohort.splits import SIDES
from slicestack.cohort.store import Facts
from slicestack.errors import require
from slicestack.files import atomic, digest, file_digest
from slicestack.inference.runtime import load_encoder
from slicestack.networks.aggregators import Aggregator, Vote
from slicestack.networks.encoder import Encoder
from slicestack.networks.two_stage import TwoStage
from slicestack.scans.scan import Array
from slicestack.terminal import say


@dataclass(frozen=True, kw_only=True)
class Trained:
    """A fold's networks, before they are calibrated and exported."""

    head: nn.Module
    features: Callable[[Facts], Array]  # What the head takes, for each distinct slice of a scan.
    encoder: Path | None  # The folder of its files; None for a 3D network.
    shelved: Path | None  # Stage 1's encoder, from which that one came.
    learned_from: Exposed
    parameters: dict[str, int]


def aggregate(context: Context, encoder: Path) -> Trained:
    settings, fold = context.settings, context.fold
    provenance = Provenance.read(encoder)
    context.histories.update(provenance.histories)
    embeddings = _embed(context, encoder, provenance.identity)
    features = embeddings.embeddings(fold.cases("train")[0].facts).shape[1]
    sizes = {"features": features, "depth": settings.data.depth, "classes": len(fold.task.classes)}
    torch.manual_seed(settings.seed)
    head = Vote(**sizes) if settings.stage.name == "slice" else build(settings.aggregator, **sizes)
    parameters = {"encoder": provenance.parameters}
    if isinstance(head, Vote):
        require(
            digest(provenance.groups) == digest([*fold.task.groups.items()]),
            f"aggregator=vote uses the slice classifier of {encoder}, which has other classes. "
            f"Run stage=slice with task={fold.task.name}.",
        )
        head.load_state_dict(load_file(encoder / SLICE_HEAD))
        parameters["slice head"] = parameter_count(head)
    else:
        data = VolumeEmbeddingDataModule(
            fold,
            context.store,
            embeddings,
            batch_size=settings.aggregate.batch_size,
            seed=settings.seed,
        )
        if settings.aggregate.standardise:
            head.standardise(data.training_stacks())
        module = AggregatorModule(head, context.schedule("aggregate", data), context.class_counts)
        context.fit(module, data, on=provenance.identity)
        parameters["aggregator"] = parameter_count(head)
    return Trained(
        head=head,
        features=embeddings.embeddings,
        encoder=encoder,
        shelved=encoder,
        learned_from=fold.exposed | provenance.learned_from,
        parameters=parameters,
    )


def finetune(context: Context, trained: Trained) -> Trained:
    """Tune a copy of both stages together, and keep it only if validation improves."""
    assert trained.encoder is not None
    assert isinstance(trained.head, Aggregator)
    network = TwoStage(
        Encoder.load(trained.encoder), deepcopy(trained.head), context.settings.finetune.blocks
    )
    _fit_whole_scans(context, "finetune", network, Provenance.read(trained.encoder).identity)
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
    embeddings = _embed(context, tuned, file_digest(tuned / "encoder.safetensors"))
    return replace(trained, head=network.aggregator, features=embeddings.embeddings, encoder=tuned)


def volume(context: Context) -> Trained:
    torch.manual_seed(context.settings.seed)
    network = build(context.settings.network, classes=len(context.fold.task.classes))
    _fit_whole_scans(context, "volume", network)
    return Trained(
        head=network,
        features=context.store.slices,
        encoder=None,
        shelved=None,
        learned_from=context.fold.exposed,
        parameters={"3D network": parameter_count(network)},
    )


def _fit_whole_scans(context: Context, stage: str, network: nn.Module, on: str = "") -> None:
    batch_size = getattr(context.settings, stage).batch_size
    data = FoldDataModule(
        context.fold, context.store, batch_size=batch_size, seed=context.settings.seed
    )
    schedule = context.schedule(stage, data)
    context.fit(
        VolumeClassifier(network, context.augmentation, schedule, context.class_counts), data, on=on
    )


def _embed(context: Context, encoder: Path, identity: str) -> EmbeddingStore:
    """Embed with the code that `predict` runs. A GPU rounds differently, so it keeps its own."""
    gpu = hardware.accelerator(context.settings.trainer) == "cuda"
    embeddings = EmbeddingStore(context.cache, identity + "-cuda" * gpu)
    scans = [case.facts for side in SIDES for case in context.fold.cases(side)]
    embeddings.fill(scans, context.store, lambda: load_encoder(encoder, gpu))
    return embeddings
