"""Late fusion: a ridge logistic regression on clinical columns, added to the scan's logits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from slicestack.cohort.entries import Entry
from slicestack.errors import UserError, listing, require
from slicestack.inference.calibration import log_softmax
from slicestack.scans.scan import Array

Values = Mapping[str, object]

_MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "-", "?", "unknown")
# A comma is a decimal mark, unless it could be separating thousands.
_NUMBER = re.compile(r"[+-]?(?![1-9]\d{0,2},\d{3}$)(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,2})?")
_MOST_LEVELS = 12
_RIDGE = 5.0


def _text(value: object) -> str:
    text = "" if value is None else str(value).strip().casefold()
    return "" if text in _MISSING else text


@dataclass(frozen=True)
class Column:
    """Numbers are standardised on a log-like scale, and words get a feature each.

    A missing value is the training mean: whether a test was ordered is not evidence.
    """

    name: str
    levels: list[str]  # Empty for numbers.
    mean: list[float]
    unit: float = 1.0
    spread: float = 1.0

    @classmethod
    def fit(cls, name: str, entries: Sequence[Entry]) -> Self:
        texts = [text for entry in entries if (text := _text(entry.clinical[name]))]
        require(texts, f"The clinical column {name} is empty for all training scans. Leave it out.")
        numbers = [float(t.replace(",", ".")) for t in texts if _NUMBER.fullmatch(t)]
        if len(numbers) > len(texts) / 2:
            unit = float(np.median(np.abs(numbers))) or 1.0
            scaled = np.arcsinh(np.divide(numbers, unit))
            return cls(name, [], [float(scaled.mean())], unit, float(scaled.std()) or 1.0)
        levels = sorted(set(texts))
        require(
            len(levels) <= _MOST_LEVELS,
            f"The clinical column {name} has {len(levels)} different words. "
            f"Give numbers, or at most {_MOST_LEVELS} categories.",
        )
        return cls(name, levels, [texts.count(level) / len(texts) for level in levels])

    def features(self, value: object) -> Array:
        text = _text(value)
        if self.levels and text in self.levels:
            return np.asarray(np.subtract([text == level for level in self.levels], self.mean))
        if self.levels or not text:
            return np.zeros(len(self.mean))
        require(
            _NUMBER.fullmatch(text),
            f"{self.name} is {value!r}, which is not plainly a number. "
            "Write it as 1234.5, or leave it empty.",
        )
        scaled = np.arcsinh(float(text.replace(",", ".")) / self.unit)
        return np.array([np.clip((scaled - self.mean[0]) / self.spread, -5, 5)])


@dataclass(frozen=True)
class ClinicalModel:
    columns: list[Column]
    weights: list[list[float]]  # (features + 1, classes); the last row is the intercept.

    @classmethod
    def fit(cls, entries: Sequence[Entry], targets: Array) -> Self:
        """Fit to training scans, with the class weights of the networks' loss."""
        from scipy.optimize import minimize

        model = cls([Column.fit(name, entries) for name in entries[0].clinical], [])
        features, counts = model.table(entries), np.bincount(targets)
        weight = (len(targets) / len(counts) / counts)[targets]
        shape = (features.shape[1], len(counts))

        def cost(flat: Array) -> float:
            logs = log_softmax(features @ flat.reshape(shape))[np.arange(len(targets)), targets]
            return float(-(weight * logs).sum() + _RIDGE * (flat**2).sum())

        return replace(
            model, weights=minimize(cost, np.zeros(shape).ravel()).x.reshape(shape).tolist()
        )

    @classmethod
    def from_dict(cls, plain: Mapping[str, Any]) -> Self:
        return cls([Column(**column) for column in plain["columns"]], plain["weights"])

    def features(self, values: Values) -> Array:
        absent = [column.name for column in self.columns if column.name not in values]
        require(
            not absent,
            f"This model also needs the clinical values {listing(absent)}. Give a table with "
            "`scan` and those columns; cells may be empty.",
        )
        return np.concatenate([*(c.features(values[c.name]) for c in self.columns), [1.0]])

    def table(self, entries: Sequence[Entry]) -> Array:
        rows = []
        for entry in entries:
            try:
                rows.append(self.features(entry.clinical))
            except UserError as error:
                raise UserError(f"{entry.row}{error}") from error
        return np.array(rows)

    def logits(self, values: Values) -> Array:
        return np.asarray(self.features(values) @ np.array(self.weights))
