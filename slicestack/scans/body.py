"""Finding the body in a scan, so that prepared slices spend few pixels on the air around it."""

import cv2
import numpy as np

from slicestack.scans.scan import Array, Scan

Frame = tuple[slice, slice]  # Rows and columns.
WHOLE: Frame = (slice(None), slice(None))

_FEWEST_PIXELS = 48  # A narrower scan is a cut-out, in which size matters.
# Each level is the higher of a share of the window and a number of Hounsfield units.
_TISSUE, _AIR = (0.18, -400), (0.035, -950)
_FEWEST_SLICES = 0.2  # The share of them in which a place must hold tissue.
_LEAST_SHARE = 1 / 3  # That the box takes of each side, and that tissue takes of the box.


def sample(volume: Array) -> Array:
    """An even grid of up to 16 x 64 x 64 voxels, which is enough for statistics."""
    return volume[tuple(slice(step // 2, None, step) for step in _steps(volume))]


def body_frame(scan: Scan, low: float, high: float) -> Frame:
    """The box around the tissue that shows in the window, less the couch and cables.

    In doubt nothing is cut: if the box is small or hollow, as around segmented lungs, or if what
    lies outside it is not air. Spacing plays no part, so that a conversion changes nothing.
    """
    if min(scan.voxels.shape[1:]) < _FEWEST_PIXELS:
        return WHOLE
    tissue, air = (max(low + share * (high - low), units) for share, units in (_TISSUE, _AIR))
    grid = sample(scan.voxels)
    left, top, width, height = cv2.boundingRect(
        _bulk(np.mean(grid > tissue, axis=0) > _FEWEST_SLICES)
    )
    inside = np.zeros(grid.shape[1:], bool)
    inside[top : top + height, left : left + width] = True
    if (
        inside.all()
        or min(np.divide((height, width), inside.shape)) < _LEAST_SHARE
        or np.mean(grid[:, inside] > tissue) < _LEAST_SHARE
        or np.median(grid[:, ~inside]) > air
    ):
        return WHOLE
    _, down, across = _steps(scan.voxels)
    return (  # With a margin of one cell.
        slice(max(top - 1, 0) * down, (top + height + 1) * down),
        slice(max(left - 1, 0) * across, (left + width + 1) * across),
    )


def _bulk(shown: Array) -> Array:
    """The parts of a mask that are neither thin nor much smaller than the largest.

    Holes are filled first, so that a thin chest wall stays with the lung that it encloses.
    """
    filled = shown.astype(np.uint8, order="C")
    outlines, _ = cv2.findContours(filled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(filled, outlines, -1, (1,), cv2.FILLED)
    solid = cv2.morphologyEx(filled, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    parts: Array = cv2.connectedComponents(solid)[1]
    areas = np.bincount(parts.ravel(), solid.ravel())
    return np.asarray(areas[parts] > areas.max() / 5, np.uint8)


def _steps(volume: Array) -> list[int]:
    return [-(-side // most) for side, most in zip(volume.shape, (16, 64, 64), strict=True)]
