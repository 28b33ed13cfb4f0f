"""One scan's explanation, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import nibabel
import numpy as np
from isal import igzip

from slicestack.cohort.facts import describe
from slicestack.errors import require
from slicestack.files import atomic
from slicestack.inference.attribution import (
    explained_class,
    heat_map,
    quiet_neighbour,
    slice_contributions,
)
from slicestack.inference.clinical import Values
from slicestack.scans.body import Frame
from slicestack.scans.scan import Array, Scan
from slicestack.spreadsheet import write_csv

if TYPE_CHECKING:
    from slicestack.inference.predictor import Prediction, Predictor

TOP_SLICES = 6
_FAINTEST = 0.2  # Of the top slice's contribution; fainter slices get no heat map.


@dataclass(frozen=True)
class Explanation:
    prediction: "Prediction"
    target: str  # The class that positive contributions speak for.
    scan: Scan
    slices: Array  # As prepared.
    frame: Frame  # The part of the scan that they show.
    numbers: Array  # Each prepared slice's index in the scan, from the head down.
    contributions: Array  # In log-odds, by prepared slice.
    heat: dict[int, Array]  # Maps from 0 to 1, by prepared slice, most important first.

    def overlay(self) -> Array:
        """The heat maps from 0 to 255, on the source's own axes."""
        volume = np.zeros(self.scan.voxels.shape, np.uint8)
        seen = volume[:, *self.frame]
        count, rows, columns = seen.shape
        nearest = np.abs(np.arange(count)[:, None] - self.numbers).argmin(axis=1)
        for index, heat in self.heat.items():
            seen[nearest == index] = cv2.resize(heat * 255, (columns, rows)).round()
        return self.scan.to_source(volume)

    def write(self, stem: Path) -> None:
        """Write `stem` with the endings .csv, .png and _heat.nii.gz."""
        from slicestack.inference.picture import draw_explanation

        indices = self.scan.source_slices()[self.numbers]
        columns = (self.numbers + 1, indices, self.contributions.round(5))
        rows = zip(*(column.tolist() for column in columns), strict=True)
        write_csv(Path(f"{stem}.csv"), [("slice", "source_index", "contribution"), *rows])
        with atomic(Path(f"{stem}.png")) as draft:
            draw_explanation(self).savefig(draft)
        image = nibabel.Nifti1Image(self.overlay(), self.scan.affine)
        image.header.set_xyzt_units("mm")
        with atomic(Path(f"{stem}_heat.nii.gz")) as draft, igzip.open(draft, "wb", 1) as file:
            image.to_stream(file)


def check_explainable(predictor: "Predictor") -> None:
    require(
        predictor.manifest.members[0].sliced,
        "This model is a 3D network, which has no slice explanations. Leave --explain out.",
    )


def explain(predictor: "Predictor", name: str, scan: Scan, clinical: Values) -> Explanation:
    """An ensemble's explanation is the mean of its members'."""
    check_explainable(predictor)
    preparation, members = predictor.manifest.preparation, predictor.members
    frame, numbers = preparation.frame(scan), preparation.picked(len(scan.voxels))
    slices = preparation.framed(scan, frame)
    places = preparation.positions(len(slices))
    features = [member.features(slices) for member in members]
    prediction = predictor.classify(name, describe(scan, slices, frame), slices, clinical, features)
    classes = predictor.classes
    target = explained_class(len(classes), classes.index(prediction.prediction))
    each = [
        slice_contributions(m, f, places, target) for m, f in zip(members, features, strict=True)
    ]
    contributions = np.mean(each, axis=0)

    heat = {}
    for index in np.argsort(-contributions)[:TOP_SLICES].tolist():
        heat[index] = np.zeros(slices.shape[1:])
        if (share := contributions[index] / max(contributions.max(), 1e-9)) >= _FAINTEST:
            swap = (slices, index, quiet_neighbour(slices, contributions, index), places == index)
            effect = np.mean([heat_map(member, *swap, target) for member in members], axis=0).clip(
                0
            )
            heat[index] = effect * share / max(effect.max(), 1e-9)
    return Explanation(
        prediction, classes[target], scan, slices, frame, numbers, contributions, heat
    )
