"""NRRD and MetaImage."""

from pathlib import Path

import numpy as np
import SimpleITK

from slicestack.errors import require
from slicestack.scans.scan import LPS_TO_RAS, Scan, check_size


def read_itk(path: Path) -> Scan:
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    shape, axes = reader.GetSize(), reader.GetDimension()
    require(axes >= 3, f"{path} is a single 2D image. Give a whole volume.")
    check_size(path, (*shape, reader.GetNumberOfComponents()))
    affine = np.eye(4)
    steps = np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing()
    affine[:3, :3], affine[:3, 3] = steps[:3, :3], reader.GetOrigin()[:3]
    values = SimpleITK.GetArrayFromImage(reader.Execute()).T.reshape(shape[:3], order="F")
    return Scan.orient(path, values, LPS_TO_RAS @ affine)
