"""Bootstrap intervals over patients, since one patient's scans are not independent."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from slicestack.evaluation.metrics import METRICS, confusion
from slicestack.evaluation.predictions import Predictions
from slicestack.scans.scan import Array

SAMPLES = 2000
_AT_ONCE = 100  # Bounds memory on large cohorts.


def resampled(runs: Sequence[Predictions]) -> dict[str, Array]:
    """Each metric's mean over `runs`, in each sample of patients.

    The samples depend on the patients alone, so results for the same patients are paired.
    """
    owners = [np.unique([row.patient for row in run], return_inverse=True)[1] for run in runs]
    patients = int(owners[0].max()) + 1
    random = np.random.default_rng(0)
    parts = []
    for _ in range(SAMPLES // _AT_ONCE):
        counts = random.multinomial(patients, np.full(patients, 1 / patients), _AT_ONCE)
        parts.append([run.measure(counts[:, own]) for run, own in zip(runs, owners, strict=True)])
    return {
        name: np.concatenate([np.mean([run[name] for run in part], axis=0) for part in parts])
        for name in METRICS
    }


def interval(samples: Array) -> list[float] | None:
    """The central 95% of the samples in which the metric is defined."""
    defined = samples[~np.isnan(samples)]
    return np.percentile(defined, (2.5, 97.5)).tolist() if len(defined) else None


def defined(value: float | Array) -> float | None:
    return None if math.isnan(value) else float(value)


def summarise(predictions: Predictions) -> dict[str, Any]:
    """One split's part of `metrics.json`."""
    matrix = confusion(predictions.targets, predictions.predicted, len(predictions.classes))
    return {
        **{name: defined(value) for name, value in predictions.measure().items()},
        "confusion": matrix.tolist(),
        "n": len(predictions.rows),
        "patients": len({row.patient for row in predictions}),
        "intervals": {name: interval(s) for name, s in resampled([predictions]).items()},
    }
