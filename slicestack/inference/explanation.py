"""One scan's explanation, and its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import nibabel
import numpy as np
from isal import igzip

from slicestack.cohort.store import describe
from slicestack.errors import require
from slicestack.files import atomic, read_json
from slicestack.inference.attribution import (
    cell_contributions,
    explained_class,
    slice_contributions,
)
from slicestack.inference.clinical import Values
from slicestack.scans.scan import Array, Scan
from slicestack.spreadsheet import write_csv

if TYPE_CHECKING:
    from slicestack.inference.predictor import Prediction, Predictor

TOP_SLICES = 6


@dataclass(frozen=True)
class Explanation:
    prediction: "Prediction"
    target: str  # The class that positive contributions speak for.
    scan: Scan
    slices: Array  # As prepared.
    numbers: Array  # Each prepared slice's index in the scan, from the head down.
    contributions: Array  # In log-odds, by prepared slice.
    heat: dict[int, Array]  # Maps from 0 to 1, by prepared slice, most important first.

    def overlay(self) -> Array:
        """The heat maps from 0 to 255, on the source's own axes."""
        count, rows, columns = self.scan.voxels.shape
        volume = np.zeros((count, rows, columns), np.uint8)
        nearest = np.abs(np.arange(count)[:, None] - self.numbers).argmin(axis=1)
        for index, heat in self.heat.items():
            volume[nearest == index] = cv2.resize(heat * 255, (columns, rows)).round()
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
            file.write(image.to_bytes())


def check_explainable(predictor: "Predictor") -> None:
    require(
        predictor.manifest.members[0].sliced,
        "This model is a 3D network, which has no slice explanations. Leave --explain out.",
    )


def explain(predictor: "Predictor", name: str, scan: Scan, clinical: Values) -> Explanation:
    """An ensemble's explanation is the mean of its members'."""
    check_explainable(predictor)
    preparation, members = predictor.manifest.preparation, predictor.members
    slices = preparation(scan)
    places = preparation.positions(len(slices))
    encoded = [(m, e, c) for m in members for e, c in [m.encode(slices)]]
    features = [embeddings for _, embeddings, _ in encoded]
    prediction = predictor.classify(name, describe(scan, slices), slices, clinical, features)
    classes = predictor.classes
    target = explained_class(len(classes), classes.index(prediction.prediction))
    contributions = np.mean([slice_contributions(m, e, places, target) for m, e, _ in encoded], 0)

    origin = read_json(members[0].folder / "encoder.json")["cell_origin"]
    heat = {}
    for index in np.argsort(-contributions)[:TOP_SLICES].tolist():
        spot = places == index
        coarse = [cell_contributions(m, e[index], c[index], spot, target) for m, e, c in encoded]
        fine = _enlarge(np.mean(coarse, axis=0), preparation.size, origin).clip(0)
        share = max(contributions[index], 0) / max(contributions.max(), 1e-9)
        heat[index] = fine * np.float32(share / max(fine.max(), 1e-9))
    numbers = preparation.picked(len(scan.voxels))
    return Explanation(prediction, classes[target], scan, slices, numbers, contributions, heat)


def _enlarge(cells: Array, size: int, origin: float) -> Array:
    """Put each cell where its receptive field is centred: `origin` strides into its square."""
    stride = size / len(cells)
    placing = np.array([[stride, 0, origin * stride], [0, stride, origin * stride]])
    return cv2.warpAffine(
        cells.astype(np.float32),
        placing,
        (size, size),
        flags=cv2.INTER_CUBIC,
        borderMode=cv2.BORDER_REPLICATE,
    )
