"""How well slice contributions find the slices that masks mark."""

from collections.abc import Sequence

import numpy as np

from slicestack.cohort.cases import Case
from slicestack.evaluation.metrics import auroc
from slicestack.scans.scan import Array

_HEIGHTS = np.linspace(0, 1, 21)


def scorable(case: Case) -> bool:
    return case.masked and not all(case.lesions or ())


def _heights(count: int) -> Array:
    return (np.arange(count) + 0.5) / count


def position_prior(training: Sequence[Case]) -> Array:
    """How often each height is marked in training masks. With none, the middle is likeliest."""
    masks = [np.array(case.lesions, float) for case in training if scorable(case)]
    if not masks:
        return np.asarray(-np.abs(_HEIGHTS - 0.5))
    return np.asarray(np.mean([np.interp(_HEIGHTS, _heights(len(m)), m) for m in masks], axis=0))


def localisation(case: Case, contributions: Array, prior: Array) -> list[float]:
    """Within one scan, the AUROC for its marked slices of the contributions, and of the prior."""
    marked = np.array(case.lesions)
    by_position = np.interp(_heights(len(marked)), _HEIGHTS, prior)
    return [float(auroc(marked, scores)) for scores in (contributions, by_position)]
