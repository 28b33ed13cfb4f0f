"""NIfTI 1 and 2."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from isal import igzip

from slicestack.scans.scan import Scan, check_size, rescale

_CHUNK = 2**20  # Small enough to stay in the processor's cache between inflating and copying.


def read_nifti(path: Path) -> Scan:
    """nibabel reads the header, and ISA-L inflates the voxels several times faster than zlib."""
    image: Any = nibabel.load(path, mmap=False)
    layout = image.dataobj
    check_size(path, layout.shape)
    raw = np.empty(math.prod(layout.shape) * layout.dtype.itemsize, np.uint8)
    opener: Any = igzip.open if path.suffix.lower() == ".gz" else open
    with opener(path, "rb") as file:
        file.seek(layout.offset)
        for start in range(0, len(raw), _CHUNK):
            chunk = raw[start : start + _CHUNK]
            if file.readinto(chunk.data) < len(chunk):
                raise EOFError("the file ends before its last voxel")
        file.read(1)  # Reaching the end verifies gzip's checksum.
    stored = raw.view(layout.dtype).reshape((*layout.shape, 1, 1)[:3], order="F")
    oriented = image.header["sform_code"] or image.header["qform_code"]
    return Scan.orient(
        path,
        rescale(stored, float(layout.slope), float(layout.inter)),
        image.affine,
        notes=() if oriented else ("its header gives no orientation, so LAS is assumed",),
    )
