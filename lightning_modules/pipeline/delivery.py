"""From a fold's trained networks to its model folder, and that model's scores."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save

from lightning_modules.pipeline.context import Context
from lightning_modules.pipeline.run_folder import method_name
from lightning_modules.pipeline.scan_stages import Trained
from slicestack.cohort.cases import Case
from slicestack.cohort.folds import Fold
from slicestack.evaluation.localisation import localisation, position_prior, scorable
from slicestack.evaluation.predictions import Predictions, Row
from slicestack.evaluation.runs import FoldRecord
from slicestack.files import atomic
from slicestack.inference.attribution import slice_contributions
from slicestack.inference.calibration import Calibration, calibrate, decide
from slicestack.inference.clinical import ClinicalModel
from slicestack.inference.familiarity import Familiarity
from slicestack.inference.manifest import Manifest, MemberFacts
from slicestack.inference.member import Member, member_folder
from slicestack.networks.aggregators import Vote
from slicestack.networks.export import export
from slicestack.scans.scan import Array

_ENCODER_FILES = ("encoder.json", "encoder.onnx", "encoder.safetensors")


def fit_clinical(fold: Fold) -> ClinicalModel | None:
    training = fold.cases("train")
    if not training[0].entry.clinical:
        return None
    model = ClinicalModel.fit([case.entry for case in training], fold.targets(training))
    model.table([case.entry for case in fold.cohort])  # Refuses any value that it cannot read.
    return model


def deliver(context: Context, trained: Trained) -> None:
    """Export, calibrate on validation scans, and only then score the test scans, as exported."""
    fold, preparation = context.fold, context.store.preparation
    fold.refuse_leak(trained.learned_from, "The model")
    with atomic(context.folder / "model") as draft:
        member = _export(context, trained, member_folder(draft, 0))

        def logits(cases: list[Case]) -> Array:
            return np.array(
                [member.logits(_stack(context, trained, c), c.entry.clinical) for c in cases]
            )

        scores = {"val": logits(fold.cases("val"))}
        sensitivity = context.settings.calibration.sensitivity
        calibration = calibrate(
            scores["val"],
            fold.targets(fold.cases("val")),
            sensitivity,
            balanced=not isinstance(trained.head, Vote),
            # Validation scans that the user chose may be the only ones with the true class shares.
            others=0 if fold.cases("val")[0].entry.split == "val" else fold.class_counts(),
        )
        Manifest(
            method=method_name(context.settings),
            synthetic=context.settings.data.phantom is not None,
            task=fold.task,
            preparation=preparation,
            members=[replace(member.facts, calibration=calibration)],
        ).write(draft)
        scores["test"] = logits(fold.cases("test"))
        found = _localisation(context, trained, member) if trained.embedded else []

    rows = []
    for side, values in scores.items():
        cases, chances = fold.cases(side), calibration(values)
        columns = (fold.targets(cases), decide(chances, calibration.cuts), chances)
        results = zip(cases, *(column.tolist() for column in columns), strict=True)
        rows += [Row(case.entry.name, case.patient, side, *result) for case, *result in results]
    Predictions(fold.task.classes, rows).in_order().write(context.folder / "predictions.csv")
    FoldRecord(
        encoder=str(trained.shelved.resolve()) if trained.shelved else None,
        histories=context.histories,
        parameters=trained.parameters,
        localisation=found,
    ).write(context.folder)


def _features(context: Context, trained: Trained, case: Case) -> Array:
    """What the head takes for each distinct slice: its embedding, or else its pixels."""
    embedded = trained.embedded
    return embedded.store.embeddings(case.facts) if embedded else context.store.slices(case.facts)


def _stack(context: Context, trained: Trained, case: Case) -> Array:
    return context.store.preparation.stack(_features(context, trained, case))


def _export(context: Context, trained: Trained, folder: Path) -> Member:
    """Write a member's networks, and return it uncalibrated."""
    fold, training = context.fold, context.fold.cases("train")
    example = np.stack([_stack(context, trained, case) for case in training[:2]])
    export(trained.head, torch.tensor(example), folder / "head")
    if trained.embedded:
        for name in _ENCODER_FILES:
            shutil.copyfile(trained.embedded.encoder / name, folder / name)
        normal = [case for case in training if fold.task.target(case.entry.label) == 0]
        reference = np.asarray(sum(_stack(context, trained, case) for case in normal)) / len(normal)
        (folder / "reference.safetensors").write_bytes(save({"stack": reference}))
    scans, classes = [case.facts for case in training], len(fold.task.classes)
    facts = MemberFacts(
        sliced=trained.embedded is not None,
        mirror=trained.embedded is not None and trained.embedded.mirror,
        calibration=Calibration(1.0, [0.0] * classes, [1 / classes] * classes),
        familiarity=Familiarity.fit(scans, map(context.store.slices, scans)),
        clinical=fit_clinical(fold),
        learned_from=trained.learned_from,
    )
    return Member(folder, facts)


def _localisation(context: Context, trained: Trained, member: Member) -> list[list[float]]:
    """Score the explanations of the masked test scans that are not in the first class."""
    fold, found = context.fold, []
    prior = position_prior(fold.cases("train"))
    for case in filter(scorable, fold.cases("test")):
        if target := fold.task.target(case.entry.label):
            places = context.store.preparation.positions(case.facts.distinct)
            contributions = slice_contributions(
                member, _features(context, trained, case), places, target
            )
            found.append(localisation(case, contributions, prior))
    return found
