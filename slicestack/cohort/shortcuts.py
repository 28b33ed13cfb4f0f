"""How well the label can be guessed without looking at the anatomy."""

from collections.abc import Callable, Sequence

import numpy as np

from slicestack.cohort.cases import Case
from slicestack.cohort.facts import Facts
from slicestack.evaluation.metrics import auroc
from slicestack.scans.scan import Array

SHORTCUTS: dict[str, Callable[[Facts], float]] = {
    "slice count": lambda facts: facts.shape[0],
    "slice spacing": lambda facts: facts.spacing[0],
    "pixel spacing": lambda facts: facts.spacing[1],
    "mean intensity": lambda facts: facts.mean,
}


def shortcut_aurocs(cases: Sequence[Case], members: Array) -> dict[str, float]:
    """Each property's AUROC for telling `members` from the rest, in its better direction."""
    areas = {
        name: float(auroc(members, np.array([read(case.facts) for case in cases])))
        for name, read in SHORTCUTS.items()
    }
    return {name: max(area, 1 - area) for name, area in areas.items()}
