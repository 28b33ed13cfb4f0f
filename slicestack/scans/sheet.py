"""Prepared slices as pictures."""

import math

import cv2
import numpy as np

from slicestack.scans.scan import Array


def contact_sheet(slices: Array, columns: int | None = None) -> bytes:
    """A PNG of the slices in reading order."""
    count, side, _ = slices.shape
    columns = columns or math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    padded = np.pad(slices, ((0, rows * columns - count), (0, 0), (0, 0)))
    grid = padded.reshape(rows, columns, side, side).swapaxes(1, 2).reshape(rows * side, -1)
    return cv2.imencode(".png", grid)[1].tobytes()
