"""What a lesion mask says of its scan's prepared slices."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import xxhash

from slicestack.cohort.facts import Facts
from slicestack.errors import require
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Array


@dataclass(frozen=True)
class Marks:
    lesions: list[bool]  # By prepared slice, whether the mask marks anything there.
    outlines: str = ""  # A hash of its outlines; empty if they may not lie on the scan.


def outline_side(preparation: Preparation) -> int:
    """Half a slice's side is finer than any encoder's last features."""
    return preparation.size // 2


def prepare_mask(path: Path, facts: Facts, preparation: Preparation) -> tuple[Marks, Array]:
    """A mask's marks, and its outlines: each pixel's share of lesion from 0 to 255.

    A mask with another pixel spacing was saved without its scan's header, and so may be mirrored.
    """
    mask = read_scan(path)
    require(
        list(mask.voxels.shape) == facts.shape,
        f"{path} has the shape {mask.voxels.shape}, and its scan {tuple(facts.shape)}. "
        "Resample the mask to the scan, or leave it out.",
    )
    planes = [mask.voxels[index] for index in preparation.picked(len(mask.voxels))]
    lesions = [bool(plane.max() > 0) for plane in planes]
    side = outline_side(preparation)
    outlines = np.zeros((len(planes), side, side), np.uint8)
    if not np.allclose(mask.spacing[1:], facts.spacing[1:], rtol=0.01):
        return Marks(lesions), outlines
    frame = tuple(slice(*ends) for ends in facts.frame)
    for index in np.flatnonzero(lesions):
        drawn = (planes[index][frame] > 0).astype(np.uint8, order="C") * 255
        outlines[index] = cv2.resize(drawn, (side, side), interpolation=cv2.INTER_AREA)
    return Marks(lesions, xxhash.xxh3_128_hexdigest(outlines.data)), outlines
