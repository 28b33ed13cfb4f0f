"""Whether a window leaves anything of a scan to learn from."""

from typing import Literal

import numpy as np

from slicestack.scans.body import sample
from slicestack.scans.scan import Array

Exposure = Literal["good", "poor", "blank"]

# Values that are never negative, as in MRI or 8-bit data, span at most 29% of the chest window.
_POOR_CONTRAST = 0.3
_BLANK_CONTRAST = 0.02
_MOST_WHITE = 0.8


def exposure(slices: Array) -> Exposure:
    """Judge prepared slices by their contrast, and by how much of the anatomy is plain white."""
    values = sample(slices)
    low, high = np.percentile(values, (0.5, 99.5)) / 255
    if high - low < _BLANK_CONTRAST:
        return "blank"
    white = (values == 255).sum() / (values > 0).sum()
    washed_out = white > _MOST_WHITE or (low > 0.5 and high == 1)
    return "poor" if high - low < _POOR_CONTRAST or washed_out else "good"
