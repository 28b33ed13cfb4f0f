"""Slices saved as PNG, JPEG or TIFF pictures."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from slicestack.errors import require
from slicestack.scans.formats import reading
from slicestack.scans.scan import Array, Scan, check_size

# Pictures have no geometry: they are taken as a radiologist views them, head first, 1 mm apart.
_AS_VIEWED = np.array([[-1.0, 0, 0, 0], [0, -1, 0, 0], [0, 0, -1, 0], [0, 0, 0, 1]])


def read_images(path: Path, files: Sequence[Path]) -> Scan:
    """Stack `files`, and the pages in them, in the order given."""
    folders = sorted({str(file.parent) for file in files})
    require(
        len(folders) == 1,
        f"{path} has pictures in {len(folders)} folders. Name one of them, such as {folders[0]}.",
    )
    planes: list[Array] = []
    for file in files:
        with reading(file), Image.open(file) as image:
            check_size(path, (*image.size, len(files) * getattr(image, "n_frames", 1)))
            for page in ImageSequence.Iterator(image):
                deep = page.mode.startswith(("I", "F"))
                planes.append(np.asarray(page if deep else page.convert("L")))
                require(
                    (planes[-1].shape, planes[-1].dtype) == (planes[0].shape, planes[0].dtype),
                    f"{file} differs from {files[0].name} in size or bit depth. "
                    "Keep only one scan's slices in a folder.",
                )
    stack = np.stack(planes)
    white = {"u1": 2**8 - 1, "u2": 2**16 - 1}.get(stack.dtype.str[1:], 0)
    return Scan.orient(path, stack.T, _AS_VIEWED, white=white)
