"""Noticing a scan that is far outside a model's training data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from slicestack.cohort.facts import Facts
from slicestack.scans.body import sample
from slicestack.scans.scan import Array

_MARGIN = 1.5  # Times the distance within which 99% of training scans lie.
_MEANINGS = {
    "intensities": "its intensities are unlike the training scans'",
    "layout": "its anatomy is laid out unlike the training scans'",
}


def profile(slices: Array) -> dict[str, Array]:
    """Two coarse views that disease hardly changes, but body part, modality and units do."""
    values = sample(slices)
    shares = np.bincount(values.ravel() // 16, minlength=16) / values.size
    layout = cv2.resize(values.mean(axis=0) / 255, (8, 8), interpolation=cv2.INTER_AREA)
    return {"intensities": np.sqrt(shares), "layout": layout.ravel()}


@dataclass(frozen=True)
class Familiarity:
    centres: dict[str, list[float]]
    limits: dict[str, float]
    modalities: list[str]

    @classmethod
    def fit(cls, facts: Sequence[Facts], slices: Iterable[Array]) -> Self:
        profiles = [profile(scan) for scan in slices]
        centres, limits = {}, {}
        for name in _MEANINGS:
            views = np.array([each[name] for each in profiles])
            distances = np.linalg.norm(views - views.mean(axis=0), axis=1)
            centres[name] = views.mean(axis=0).tolist()
            limits[name] = float(np.percentile(distances, 99) * (_MARGIN + 4 / len(views)))
        return cls(centres, limits, sorted({each.modality for each in facts} - {""}))

    def doubts(self, facts: Facts, slices: Array) -> list[str]:
        found = [
            _MEANINGS[name]
            for name, view in profile(slices).items()
            if np.linalg.norm(view - self.centres[name]) > self.limits[name]
        ]
        if facts.exposure == "blank":
            found.append(
                f"its values, {facts.low:.4g} to {facts.high:.4g}, miss the model's window"
            )
        if self.modalities and facts.modality not in ("", *self.modalities):
            found.append(f"it is {facts.modality}, not {' or '.join(self.modalities)}")
        return found
