"""A model's answers on labelled scans, and their file."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from slicestack.evaluation.metrics import measure
from slicestack.scans.scan import Array
from slicestack.spreadsheet import read_csv, write_csv

_COLUMNS = ("scan", "patient", "split", "label", "prediction")


@dataclass(frozen=True)
class Row:
    scan: str
    patient: str
    split: str
    target: int
    predicted: int
    probabilities: Sequence[float]


@dataclass(frozen=True)
class Predictions:
    classes: Sequence[str]
    rows: Sequence[Row]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def in_order(self) -> "Predictions":
        return Predictions(self.classes, sorted(self, key=lambda r: (r.split, r.scan, r.patient)))

    def on(self, split: str) -> "Predictions":
        return Predictions(self.classes, [row for row in self if row.split == split])

    @property
    def targets(self) -> Array:
        return np.array([row.target for row in self])

    @property
    def predicted(self) -> Array:
        return np.array([row.predicted for row in self])

    @property
    def probabilities(self) -> Array:
        return np.array([row.probabilities for row in self])

    def measure(self, weights: Array | None = None) -> dict[str, Array]:
        return measure(self.targets, self.predicted, self.probabilities, weights)

    def write(self, path: Path) -> None:
        names = self.classes
        rows = [
            [r.scan, r.patient, r.split, names[r.target], names[r.predicted], *r.probabilities]
            for r in self
        ]
        write_csv(path, [[*_COLUMNS, *(f"p_{name}" for name in names)], *rows])

    @classmethod
    def read(cls, path: Path) -> "Predictions":
        header, *lines = read_csv(path)
        names = [column.removeprefix("p_") for column in header[len(_COLUMNS) :]]
        rows = [
            Row(scan, patient, split, names.index(label), names.index(call), [*map(float, chances)])
            for scan, patient, split, label, call, *chances in lines
        ]
        return cls(names, rows)
