"""From logits to calibrated probabilities, and from probabilities to a class."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from slicestack.scans.scan import Array
from slicestack.terminal import say

# How far validation scans are expected to move the log of the scale, and each bias. Few scans
# cannot outweigh these priors, and so cannot do much harm.
_SCALE_SPREAD = 0.5
_BIAS_SPREAD = 0.3
_UNBALANCED_BIAS_SPREAD = 3.0


def log_softmax(logits: Array) -> Array:
    return np.asarray(logits - np.logaddexp.reduce(logits, axis=-1, keepdims=True))


def decide(probabilities: Array, cuts: Sequence[float]) -> Array:
    """The class that is furthest above its cut. Of two classes, the second cut is the threshold."""
    return np.asarray((probabilities / np.maximum(cuts, 1e-300)).argmax(axis=-1))


@dataclass(frozen=True)
class Calibration:
    scale: float
    bias: list[float]
    cuts: list[float]

    def __call__(self, logits: Array) -> Array:
        """(scans, classes) logits -> probabilities."""
        return np.asarray(np.exp(log_softmax(self.scale * logits.astype(np.float64) + self.bias)))


def calibrate(
    logits: Array,
    targets: Array,
    sensitivity: float | None = None,
    *,
    balanced: bool = True,
    others: Array | int = 0,
) -> Calibration:
    """Fit a scale and biases to validation scans, by maximum a posteriori.

    The weighted loss trains as if classes were equally common, so the biases start from the log of
    each class's share. Cutting at those shares maximises the expected balanced accuracy, with no
    search for a threshold that a small sample would mislead. Logits that no such loss has
    `balanced`, like a vote of slices of which few are diseased, may need any bias.

    `others` counts, by class, more scans of the same population. They tell its shares better than
    the few validation scans do, and the fit is moved to those shares, which changes no decision.
    """
    from scipy.optimize import minimize

    counts = np.bincount(targets, minlength=logits.shape[1]) + 0.5
    bias_spread = _BIAS_SPREAD if balanced else _UNBALANCED_BIAS_SPREAD
    spreads = np.array([_SCALE_SPREAD, *[bias_spread / np.sqrt(2)] * len(counts)])

    def candidate(steps: Array, shares: Array) -> Calibration:
        moved = steps * spreads
        bias = np.log(shares) + moved[1:]
        return Calibration(float(np.exp(moved[0])), bias.tolist(), shares.tolist())

    def cost(steps: Array) -> float:
        chances = candidate(steps, counts / counts.sum())(logits)[np.arange(len(targets)), targets]
        return float(-np.log(chances + 1e-300).sum() + (steps**2).sum() / 2)

    known = counts + others
    fitted = candidate(minimize(cost, np.zeros(len(spreads))).x, known / known.sum())
    if sensitivity is None:
        return fitted
    threshold = _threshold_for(sensitivity, fitted(logits)[:, 1], targets == 1, fitted.cuts[1])
    return replace(fitted, cuts=[1 - threshold, threshold])


def _threshold_for(sensitivity: float, chances: Array, positive: Array, usual: float) -> float:
    """A new positive falls below the k-th lowest of n others with a chance of k / (n + 1)."""
    ranked = np.sort(chances[positive])
    rank = int((len(ranked) + 1) * (1 - sensitivity) + 1e-9)
    lowest_kept = ranked[max(rank - 1, 0)]
    threshold = float(lowest_kept + chances[chances < lowest_kept].max(initial=0)) / 2
    if rank:
        return threshold
    say(
        f"Note: {len(ranked)} positive validation scans are too few to promise a sensitivity of "
        f"{sensitivity}; the threshold keeps all of them."
    )
    return min(threshold, usual)
