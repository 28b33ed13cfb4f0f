"""The frames of one DICOM file: where each lies, and its values."""

import mmap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels.utils import pixel_array
from pydicom.tag import Tag

from slicestack.scans import dicom_codecs
from slicestack.scans.formats import reading
from slicestack.scans.scan import Array, check_size, rescale

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_ATTRIBUTES = """
    SOPClassUID ImageType Modality PatientID StudyInstanceUID SeriesInstanceUID SeriesNumber
    SeriesDescription InstanceNumber ImagePositionPatient ImageOrientationPatient PixelSpacing
    RescaleSlope RescaleIntercept SharedFunctionalGroupsSequence PerFrameFunctionalGroupsSequence
    SamplesPerPixel PhotometricInterpretation PlanarConfiguration NumberOfFrames Rows Columns
    BitsAllocated BitsStored PixelRepresentation ExtendedOffsetTable ExtendedOffsetTableLengths
"""
_NEEDED: list[Any] = [Tag(name) for name in (*_PIXELS, *_ATTRIBUTES.split())]  # No other is read.


@dataclass(frozen=True)
class Frame:
    """One image: a classic file's only one, or one of a multi-frame file's."""

    path: Path
    dataset: pydicom.Dataset
    index: int
    shape: tuple[int, int]
    position: Array | None  # Of the first pixel, in LPS millimetres.
    directions: Array | None  # (2, 3): along a row, then along a column.

    def value(self, group: str, name: str) -> Any:
        return _frame_value(self.dataset, self.index, group, name)

    def pixels(self) -> Array:
        """The values after this frame's own slope and intercept."""
        with reading(self.path):
            syntax = self.dataset.file_meta.TransferSyntaxUID
            plugin = dicom_codecs.PLUGIN if dicom_codecs.is_available(syntax) else ""
            stored = pixel_array(self.dataset, index=self.index, decoding_plugin=plugin)
            if self.index + 1 == int(self.dataset.get("NumberOfFrames") or 1):
                self.dataset.pop("PixelData", None)  # Frees the bytes that were just decoded.
            slope, intercept = (
                self.value("PixelValueTransformationSequence", name)
                for name in ("RescaleSlope", "RescaleIntercept")
            )
            return rescale(stored, float(slope or 1), float(intercept or 0))


def frames_of(path: Path) -> list[Frame]:
    """A file's greyscale frames, with pixels left on disk. Reports and the like have none."""
    with reading(path):
        dataset = _read_header(path)
        if not any(name in dataset for name in _PIXELS):
            kind = dataset.file_meta.get("MediaStorageSOPClassUID") or dataset.get("SOPClassUID")
            if not kind or "Image Storage" in kind.name or not (len(dataset) or kind.type):
                raise EOFError("the file ends before its pixels")
            return []
        colours = dataset.get("PhotometricInterpretation") or "MONOCHROME2"
        if not colours.startswith("MONOCHROME") or dataset.get("Modality") in ("SEG", "RTDOSE"):
            return []
        if "TransferSyntaxUID" not in dataset.file_meta:
            implicit = dataset.original_encoding[0]
            syntax = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
            dataset.file_meta.TransferSyntaxUID = syntax
        count, shape = int(dataset.get("NumberOfFrames") or 1), (dataset.Rows, dataset.Columns)
        check_size(path, (*shape, count))
        return [_frame(path, dataset, index, shape) for index in range(count)]


def _read_header(path: Path) -> pydicom.FileDataset:
    """Parse through a memory map: on a file, pydicom's many small seeks make threads queue."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
        source: Any = mapped
        dataset = pydicom.dcmread(source, defer_size=4096, force=True, specific_tags=_NEEDED)
    if dataset.buffer is source:  # A deflated file keeps its inflated copy instead.
        dataset.buffer, dataset.filename, dataset.fileobj_type = None, str(path), open
    return dataset


def _frame(path: Path, dataset: pydicom.Dataset, index: int, shape: tuple[int, int]) -> Frame:
    position = _frame_value(dataset, index, "PlanePositionSequence", "ImagePositionPatient")
    directions = _frame_value(dataset, index, "PlaneOrientationSequence", "ImageOrientationPatient")
    if not (position and directions):
        return Frame(path, dataset, index, shape, None, None)
    located = np.array([*position, *directions], float).reshape(3, 3)
    return Frame(path, dataset, index, shape, located[0], located[1:])


def _frame_value(dataset: pydicom.Dataset, index: int, group: str, name: str) -> Any:
    """An attribute of the frame, else of all frames, else of the file."""
    for sequence, item in (
        ("PerFrameFunctionalGroupsSequence", index),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        if sequence in dataset and (items := dataset[sequence].value):
            found = items[item].get(group)
            if found and name in found[0]:
                return found[0].get(name)
    return dataset.get(name)
