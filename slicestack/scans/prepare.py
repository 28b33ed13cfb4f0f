"""From a scan to the slices that a network sees. Training and prediction both come through here."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import cv2
import numpy as np

from slicestack.errors import require
from slicestack.scans.body import WHOLE, Frame, body_frame, sample
from slicestack.scans.scan import Array, Scan

WINDOWS = {  # Hounsfield units
    "chest": (-1000.0, 400.0),
    "lung": (-1350.0, 150.0),
    "soft_tissue": (-160.0, 240.0),
    "brain": (0.0, 80.0),
    "bone": (-500.0, 1300.0),
}
WINDOW_NAMES = ("auto", "percentile", *WINDOWS)


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """Pick `depth` evenly spaced slices, window and crop them, and stretch them to `size` px."""

    size: int = 224
    depth: int = 64
    window: str | Sequence[float] = "auto"
    crop: bool = False  # To the body. Records of format 1 have no such field.

    def __post_init__(self) -> None:
        require(16 <= self.size <= 2048, f"data.size is {self.size}. Give 16 to 2048 pixels.")
        require(1 <= self.depth <= 2048, f"data.depth is {self.depth}. Give 1 to 2048 slices.")
        window: Any = self.window
        require(
            window in WINDOW_NAMES
            if isinstance(window, str)
            else isinstance(window, Sequence)
            and [isinstance(end, int | float) for end in window] == [True, True]
            and -np.inf < window[0] < window[1] < np.inf,
            f"The window is {window}. Give [low,high], or one of {', '.join(WINDOW_NAMES)}.",
        )
        if not isinstance(window, str):
            object.__setattr__(self, "window", (float(window[0]), float(window[1])))

    def __call__(self, scan: Scan) -> Array:
        """(distinct slices, size, size) as uint8. `positions` spreads them over the depth."""
        return self.framed(scan, self.frame(scan))

    def framed(self, scan: Scan, frame: Frame) -> Array:
        """The same, for a caller that has the scan's `frame` already."""
        low, high = self.bounds(scan)
        picked = self.picked(len(scan.voxels))
        whole = low % 1 == high % 1 == 0 and max(-low, high) < 2**15 and high - low >= 255
        working = scan.voxels.dtype.type if whole else np.float32
        voxels = scan.voxels[:, *frame]
        gain = 255 / (high - low)
        slices = np.empty((len(picked), self.size, self.size), np.uint8)
        for target, index in zip(slices, picked, strict=True):
            plane = np.array(voxels[index], working, order="C")
            # Clipping comes first, or padding of -3024 would bleed into its neighbours.
            np.clip(plane, working(low), working(high), out=plane)
            cv2.convertScaleAbs(self._stretched(plane), target, gain, -low * gain)
        return slices

    def _stretched(self, plane: Array) -> Array:
        method = cv2.INTER_AREA if self.size <= min(plane.shape) else cv2.INTER_LINEAR
        return cv2.resize(plane, (self.size, self.size), interpolation=method)

    @property
    def key(self) -> dict[str, Any]:
        """What names things made with it. Encoders of format 1 are named without a crop."""
        return {name: value for name, value in asdict(self).items() if value is not False}

    @property
    def description(self) -> str:
        cropped = ", cropped to the body" if self.crop else ""
        return f"{self.depth} slices of {self.size} px, window {self.window}{cropped}"

    def frame(self, scan: Scan) -> Frame:
        """The rows and columns that are used."""
        return body_frame(scan, *self.bounds(scan)) if self.crop else WHOLE

    def bounds(self, scan: Scan) -> tuple[float, float]:
        """The values that become black and white."""
        if not isinstance(self.window, str):
            return self.window[0], self.window[1]
        if self.window == "percentile":
            low, high = value_range(scan)
            return low, high if high > low else low + 1
        if self.window == "auto":
            return (0.0, float(scan.white)) if scan.white else WINDOWS["chest"]
        return WINDOWS[self.window]

    def picked(self, count: int) -> Array:
        """Which of a scan's `count` slices are used, each once."""
        return np.unique(self._nearest(count))

    def positions(self, distinct: int) -> Array:
        """For each of the `depth` places in a stack, which prepared slice fills it."""
        return self._nearest(distinct)

    def stack(self, distinct: Array) -> Array:
        """Spread a scan's prepared slices, or their embeddings, over the `depth` places."""
        return np.asarray(distinct[self.positions(len(distinct))])

    def _nearest(self, count: int) -> Array:
        return (2 * np.arange(self.depth) + 1) * count // (2 * self.depth)


def alternated(slices: Array, number: int | None = None) -> Array:
    """Mirror every other slice. Neighbours are alike, so this averages two views at no cost.

    With a `number`, all are versions of that one slice of a scan, and are turned as it is.
    """
    numbers = np.arange(len(slices)) if number is None else np.full(len(slices), number)
    views, odd = np.array(slices), numbers % 2 == 1
    views[odd] = slices[odd, :, ::-1]
    return views


def value_range(scan: Scan) -> tuple[float, float]:
    """The 0.5th and 99.5th percentiles."""
    low, high = np.percentile(sample(scan.voxels).astype(np.float32), (0.5, 99.5))
    return float(low), float(high)
