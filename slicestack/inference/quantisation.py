"""An int8 copy of a model, for small machines. It ships only if validation says that it may."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from slicestack.cohort.audit import audit_stored, refuse
from slicestack.cohort.cases import Case
from slicestack.cohort.entries import Listing
from slicestack.cohort.store import SliceStore
from slicestack.errors import require
from slicestack.evaluation.metrics import measure
from slicestack.files import atomic, write_json
from slicestack.inference.calibration import decide
from slicestack.inference.external import label_targets
from slicestack.inference.member import Member, member_folder
from slicestack.inference.predictor import Predictor
from slicestack.scans.scan import Array
from slicestack.terminal import track

MOST_AUROC_LOSS = 0.005
_CALIBRATION_SCANS, _SLICES_A_SCAN = 32, 4


@dataclass(frozen=True)
class Agreement:
    """Between the full model and the int8 one, on validation scans."""

    scans: int
    auroc_full: float
    auroc_int8: float
    same_prediction: float
    largest_probability_gap: float


def quantise(
    predictor: Predictor, cohort: Listing, output: Path, cache: Path, series: str = ""
) -> Agreement:
    """`cohort` is the one that the model was trained on; fingerprints say which scan was what."""
    manifest = predictor.manifest
    require(not output.exists(), f"{output} exists already. Choose another --output.")
    require(
        manifest.members[0].sliced and not manifest.members[0].int8,
        "Only a two-stage model in full precision can be quantised.",
    )
    store, targets = SliceStore(cache, manifest.preparation), label_targets(manifest.task, cohort)
    found = audit_stored(cohort, store, series)
    refuse(found.faults)
    known = {case.facts.fingerprint: case for case in found.cases if case.entry.label in targets}
    rows = []
    with atomic(output) as draft:
        members = [replace(facts, int8=True) for facts in manifest.members]
        for number, full in enumerate(predictor.members):
            learned = full.facts.learned_from
            training = [known[key] for key in learned.train if key in known]
            validation = [
                known[key] for key in sorted({*learned.val} - {*learned.train}) if key in known
            ]
            require(
                training
                and len({targets[case.entry.label] for case in validation})
                == len(predictor.classes),
                f"{cohort.source} lacks scans that the model learned from. Give its own cohort.",
            )
            small = Member(member_folder(draft, number), members[number])
            shutil.copytree(
                full.folder, small.folder, ignore=shutil.ignore_patterns("encoder.[os]*")
            )
            _convert(
                full.folder / "encoder.onnx",
                small.folder / "encoder.onnx",
                _samples(training, store),
            )
            for case in track(validation, "Comparing on validation scans", len(validation)):
                chances = [_probabilities(member, case, store) for member in (full, small)]
                calls = [decide(each, full.facts.calibration.cuts) for each in chances]
                rows.append((targets[case.entry.label], calls, chances))
        agreement = _agreement(*map(np.array, zip(*rows, strict=True)))
        require(
            agreement.auroc_full - agreement.auroc_int8 <= MOST_AUROC_LOSS,
            f"With int8, the validation AUROC falls from {agreement.auroc_full:.4f} to "
            f"{agreement.auroc_int8:.4f}, by over {MOST_AUROC_LOSS}. "
            "Nothing was written; use the full model.",
        )
        replace(manifest, members=members).write(draft)
        write_json(draft / "agreement.json", asdict(agreement))
    return agreement


def _samples(training: Sequence[Case], store: SliceStore) -> Iterator[dict[str, Array]]:
    random = np.random.default_rng(0)
    for case in training[:_CALIBRATION_SCANS]:  # In order of fingerprint, so at random.
        yield {"input": np.array(random.choice(store.slices(case.facts), _SLICES_A_SCAN))}


def _convert(source: Path, target: Path, samples: Iterator[dict[str, Array]]) -> None:
    import onnx
    from onnxruntime import quantization

    # Eight bits would round a lesion's small share of a slice to nothing.
    names = (node.name for node in onnx.load(source).graph.node)
    exact = [name for name in names if name.startswith(("/histograms/", "/lesions/"))]
    # Its advice is for graphs that are not yet folded, as ours are.
    logging.disable(logging.WARNING)
    try:
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(samples, None)),
            op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool", "MatMul"],
            nodes_to_exclude=exact,
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
            reduce_range=True,  # Without VNNI, products of full 8-bit weights overflow.
        )
    finally:
        logging.disable(logging.NOTSET)


def _probabilities(member: Member, case: Case, store: SliceStore) -> Array:
    stack = store.preparation.stack(member.features(store.slices(case.facts)))
    return member.probabilities(stack, case.entry.clinical)


def _agreement(targets: Array, calls: Array, chances: Array) -> Agreement:
    """`calls` is (scans, 2) and `chances` (scans, 2, classes): the full model, then int8."""
    full, small = (float(measure(targets, calls[:, n], chances[:, n])["auroc"]) for n in range(2))
    same = float((calls[:, 0] == calls[:, 1]).mean())
    return Agreement(len(targets), full, small, same, float(np.ptp(chances, axis=1).max()))
