"""Reading one scan of any format."""

from pathlib import Path

from slicestack.errors import UserError, require
from slicestack.scans.formats import IMAGES, ITK, NIFTI, files_under, has_suffix, is_dicom, reading
from slicestack.scans.scan import Scan


def read_scan(path: Path, series: str = "") -> Scan:
    """Read a file, or the one scan in a folder. `series` chooses among a DICOM study's series."""
    require(path.exists(), f"{path} does not exist. Check the path.")
    with reading(path):
        files = files_under(path)
        volumes = [file for file in files if has_suffix(file, NIFTI + ITK)]
        if dicom := [
            file for file in files if not has_suffix(file, NIFTI + ITK) and is_dicom(file)
        ]:
            from slicestack.scans.dicom import read_dicom

            return read_dicom(path, dicom, series)
        if len(volumes) > 1:
            raise UserError(f"{path} holds {len(volumes)} volumes. Name one, such as {volumes[0]}.")
        if volumes and has_suffix(volumes[0], NIFTI):
            from slicestack.scans.nifti import read_nifti

            return read_nifti(volumes[0])
        if volumes:
            from slicestack.scans.itk import read_itk

            return read_itk(volumes[0])
        if images := [file for file in files if has_suffix(file, IMAGES)]:
            from slicestack.scans.images import read_images

            return read_images(path, images)
    raise UserError(
        f"{path} is not a scan. Give a NIfTI, NRRD or MetaImage file, or a folder of DICOM, "
        "PNG, JPEG or TIFF slices. Unpack archives first."
    )
