"""The one form that every scan takes, whatever file it came from."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from nibabel import orientations
from numpy.typing import NDArray

from slicestack.errors import require

Array = NDArray[Any]

MOST_VOXELS = 2048 * 2048 * 2048
LONGEST_SIDE = 16_384
# Slices run from head to feet, rows from front to back, columns from the patient's right to left.
CANONICAL = orientations.axcodes2ornt(("I", "P", "L"))
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Rescaled values in canonical orientation, and the geometry of their source."""

    voxels: Array  # (slices, rows, columns); int16 if that holds them exactly, else float32.
    affine: Array  # From the source's voxel indices to RAS millimetres.
    patient: str = ""
    modality: str = ""
    white: int = 0  # For slice images, the value that is shown as white.
    notes: tuple[str, ...] = ()

    @classmethod
    def orient(cls, path: Path, values: Array, affine: Array, **details: Any) -> Self:
        """Build a scan from values whose three axes `affine` describes."""
        require(
            np.isfinite(affine).all() and np.linalg.matrix_rank(affine[:3, :3]) == 3,
            f"{path}: its header gives no usable orientation. Export the scan again.",
        )
        require(
            values.dtype.kind in "biuf",
            f"{path} holds colour or complex values. Export it with one real value a voxel.",
        )
        turn = orientations.ornt_transform(orientations.io_orientation(affine), CANONICAL)
        voxels = orientations.apply_orientation(_plain_values(path, values), turn)
        return cls(voxels=voxels, affine=affine, **details)

    @property
    def orientation(self) -> str:
        """Where the source's axes point, such as LAS."""
        return "".join(orientations.aff2axcodes(self.affine))

    @property
    def spacing(self) -> tuple[float, ...]:
        """Millimetres between slices, rows and columns."""
        steps = np.linalg.norm(self.affine[:3, :3], axis=0)
        return tuple(round(float(steps[int(axis)]), 4) for axis, _ in self._back)

    def fingerprint(self) -> str:
        """A hash of the values, which renaming, conversion and reorientation leave alone."""
        hashed = xxhash.xxh3_128(f"{self.voxels.shape}{self.voxels.dtype.name}".encode())
        for plane in self.voxels:
            hashed.update(np.ascontiguousarray(plane).data)
        return hashed.hexdigest()

    def to_source(self, volume: Array) -> Array:
        """Turn an array shaped like `voxels` back to the source's axes."""
        return np.asarray(orientations.apply_orientation(volume, self._back))

    def source_slices(self) -> Array:
        """Each slice's index along the source's own head-to-feet axis."""
        return np.arange(len(self.voxels))[:: int(self._back[0, 1])]

    @property
    def _back(self) -> Array:
        source = orientations.io_orientation(self.affine)
        return np.asarray(orientations.ornt_transform(CANONICAL, source))


def check_size(path: Path, shape: Sequence[int]) -> None:
    """Refuse, from its header alone, what is no single volume or is too large to be one."""
    sides = " x ".join(map(str, shape))
    require(
        math.prod(shape[3:]) == 1,
        f"{path} has four dimensions ({sides}). Save the one volume that you want on its own.",
    )
    require(
        min(shape) > 0 and max(shape) <= LONGEST_SIDE and math.prod(shape) <= MOST_VOXELS,
        f"{path} claims {sides} voxels; a scan has 1 to {MOST_VOXELS:,}, and at most "
        f"{LONGEST_SIDE:,} a side. If the header is right, crop or downsample the scan.",
    )


def rescale(stored: Array, slope: float, intercept: float) -> Array:
    """Apply a slope and an intercept without overflow, in int16 where that is exact."""
    if (slope, intercept) == (1, 0):
        return stored
    if slope == 1 and intercept % 1 == 0 and stored.dtype.kind in "iu":
        ends = (int(stored.min()) + intercept, int(stored.max()) + intercept, intercept)
        if max(map(abs, ends)) < 2**15:
            return stored.astype(np.int16, copy=False) + np.int16(intercept)
    values = stored.astype(np.float64)
    values *= slope
    values += intercept
    return values.astype(np.float32)


def _plain_values(path: Path, values: Array) -> Array:
    """The same numbers in the same type, whichever type a file stored them in."""
    if np.can_cast(values.dtype, np.int16):
        return values.astype(np.int16, copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        values = values.astype(np.float32, copy=False) if values.dtype.kind == "f" else values
        if not np.isfinite([values.min(), values.max()]).all():
            finite = np.isfinite(values)
            require(finite.any(), f"{path} holds no finite value. Export the scan again.")
            values = np.where(finite, values, values.min(where=finite, initial=np.inf))
        whole = values.astype(np.int16)
    if np.array_equal(whole, values):
        return whole
    return np.add(values, 0, dtype=np.float32)  # Adding zero turns -0.0 into 0.0.
