"""The points of ROC, precision-recall and calibration curves, one class against the rest."""

from collections.abc import Callable

import numpy as np

from slicestack.evaluation.metrics import scored_classes, tallies
from slicestack.evaluation.predictions import Predictions
from slicestack.scans.scan import Array

Curve = Callable[[Array, Array], Array]  # (is positive, probability) -> (points, 2)

_MOST_POINTS = 400


def roc(positive: Array, scores: Array) -> Array:
    hits, misses = (np.append(0, tally.cumsum()) for tally in tallies(positive, scores))
    return np.column_stack([misses / misses[-1], hits / hits[-1]])


def precision_recall(positive: Array, scores: Array) -> Array:
    hits, misses = (tally.cumsum() for tally in tallies(positive, scores))
    precision = hits / (hits + misses)
    return np.column_stack([np.append(0, hits / hits[-1]), np.append(precision[0], precision)])


def reliability(positive: Array, scores: Array) -> Array:
    """Mean probability against observed share, in equally full bins."""
    bins = np.array_split(np.argsort(scores), min(10, max(2, len(scores) // 10)))
    return np.array([(scores[each].mean(), positive[each].mean()) for each in bins])


def by_class(curve: Curve, predictions: Predictions) -> dict[str, Array]:
    """The curve of each scored class for which it is defined."""
    targets, chances = predictions.targets, predictions.probabilities
    curves = {}
    for number in scored_classes(len(predictions.classes)):
        if 0 < (targets == number).sum() < len(targets):
            points = curve(targets == number, chances[:, number])
            kept = np.linspace(0, len(points) - 1, min(len(points), _MOST_POINTS)).round()
            curves[predictions.classes[number]] = points[kept.astype(int)]
    return curves
