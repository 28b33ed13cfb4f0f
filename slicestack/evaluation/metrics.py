"""Classification metrics. Each takes weights, so that one call scores many bootstrap samples.

With two classes, sensitivity, specificity and F1 are the positive class's. With more, they and the
AUROC are one class against the rest, averaged evenly. An undefined value is NaN.
"""

import numpy as np

from slicestack.scans.scan import Array

METRICS = ("auroc", "balanced_accuracy", "accuracy", "f1", "sensitivity", "specificity")


def _ratio(top: Array, bottom: Array) -> Array:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.true_divide(top, bottom))


def tallies(positive: Array, scores: Array, weights: Array | None = None) -> tuple[Array, Array]:
    """The weight of positives and of negatives at each distinct score, highest score first."""
    order = np.argsort(-scores, kind="stable")
    starts = np.flatnonzero(np.diff(scores[order], prepend=np.inf))
    ordered = (np.ones(len(scores)) if weights is None else weights)[..., order]
    hits = np.add.reduceat(ordered * positive[order], starts, axis=-1)
    return hits, np.add.reduceat(ordered, starts, axis=-1) - hits


def auroc(positive: Array, scores: Array, weights: Array | None = None) -> Array:
    """The chance that a positive outscores a negative, with ties counting half."""
    hits, misses = tallies(positive, scores, weights)
    ahead = hits.cumsum(axis=-1) - hits / 2
    return _ratio((ahead * misses).sum(axis=-1), hits.sum(axis=-1) * misses.sum(axis=-1))


def confusion(
    targets: Array, predicted: Array, classes: int, weights: Array | None = None
) -> Array:
    """(..., true class, predicted class)."""
    weights = np.ones(len(targets), int) if weights is None else weights
    cells = np.zeros((classes * classes, *weights.shape[:-1]), weights.dtype)
    np.add.at(cells, targets * classes + predicted, weights.T)
    return cells.T.reshape(*weights.shape[:-1], classes, classes)


def scored_classes(classes: int) -> list[int]:
    """The classes whose one-against-the-rest scores are averaged."""
    return [1] if classes == 2 else list(range(classes))


def measure(
    targets: Array, predicted: Array, probabilities: Array, weights: Array | None = None
) -> dict[str, Array]:
    """All of `METRICS`. `weights` is (scans,) or (samples, scans)."""
    classes = probabilities.shape[1]
    scored = scored_classes(classes)
    matrix = confusion(targets, predicted, classes, weights)
    right = np.diagonal(matrix, axis1=-2, axis2=-1)
    actual, called = matrix.sum(axis=-1), matrix.sum(axis=-2)
    total = actual.sum(axis=-1, keepdims=True)
    recall = _ratio(right, actual)
    specificity = _ratio(total - actual - called + right, total - actual)
    return {
        "auroc": np.mean([auroc(targets == c, probabilities[:, c], weights) for c in scored], 0),
        "balanced_accuracy": recall.mean(axis=-1),
        "accuracy": _ratio(right, total).sum(axis=-1),
        "f1": _ratio(2 * right, actual + called)[..., scored].mean(axis=-1),
        "sensitivity": recall[..., scored].mean(axis=-1),
        "specificity": specificity[..., scored].mean(axis=-1),
    }
