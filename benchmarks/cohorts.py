"""Synthetic cohorts for timing. Each is written once under the benchmark's folder."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pydicom
from isal import igzip
from PIL import Image
from pydicom import uid

from slicestack.cohort.phantom import Phantom
from slicestack.cohort.table import read_table
from slicestack.files import atomic
from slicestack.parallel import ahead
from slicestack.scans.prepare import Preparation
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Array
from slicestack.spreadsheet import read_csv, write_csv


def full_size(folder: Path, data: Path, scans: int = 20) -> list[Path]:
    """Noisy 512 x 512 scans with MosMed's slice counts, compressed as MosMed's are."""
    root = folder / "full-size"
    if not root.exists():
        counts = _slice_counts(data)
        counts = counts[:: len(counts) // scans]
        with atomic(root) as draft:
            draft.mkdir()
            list(ahead(lambda n: _write_scan(draft / f"{n}.nii.gz", n, counts[n]), range(scans)))
            sides = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
            rows = [(f"{n}.nii.gz", n % 2, side) for n, side in enumerate(sides)]
            write_csv(draft / "few.csv", [("scan", "label", "split"), *rows])
            _write_table(draft, scans, ".nii.gz")
    return [entry.path for entry in read_table(root / "all.csv").entries]


def thin(folder: Path) -> Path:
    """One scan of 512 x 512 x 600."""
    if not (path := folder / "thin.nii.gz").exists():
        with atomic(path) as draft:
            _write_scan(draft, 1, 600)
    return path


def whole(folder: Path, data: Path) -> Path:
    """A table of as many scans as MosMed has, each a shifted part of one of two. It takes 11 GB."""
    root, counts = folder / "whole", _slice_counts(data)
    if not root.exists():
        drawn = [_draw(label, max(counts)) for label in range(2)]
        with atomic(root) as draft:
            _write_table(draft, len(counts), ".nii.gz")

            def write(number: int) -> None:
                values, affine = drawn[number % 2]
                own = np.roll(values[..., : counts[number]], divmod(number, 40), (0, 1))
                content = nibabel.Nifti1Image(own, affine).to_bytes()
                (draft / f"{number}.nii.gz").write_bytes(igzip.compress(content, 1))

            list(ahead(write, range(len(counts))))
    return root / "all.csv"


def as_slices(scans: list[Path], folder: Path, kind: str) -> Path:
    """A table of the same scans as folders of "dcm" or "png" files."""
    root = folder / kind
    if not root.exists():
        with atomic(root) as draft:
            _write_table(draft, len(scans), "")
            for number, path in enumerate(scans):
                (place := draft / str(number)).mkdir()
                scan = read_scan(path)
                if kind == "dcm":
                    _write_dicom(place, scan.voxels)
                    continue
                for index, plane in enumerate(Preparation(size=512, depth=2048)(scan)):
                    Image.fromarray(plane).save(place / f"{index}.png", compress_level=1)
    return root / "all.csv"


def many(folder: Path, scans: int) -> Path:
    """A table of many tiny scans of noise, to see what grows with the cohort."""
    root = folder / f"many-{scans}"
    if not root.exists():
        random = np.random.default_rng(0)
        with atomic(root) as draft:
            _write_table(draft, scans, ".nii")
            for number in range(scans):
                values = random.integers(-1000, 400, (32, 32, 4), np.int16)
                nibabel.Nifti1Image(values, np.eye(4)).to_filename(draft / f"{number}.nii")
    return root / "all.csv"


def _slice_counts(data: Path) -> list[int]:
    header, *studies = read_csv(data / "mosmed/studies.csv")
    return [int(row[header.index("slices")]) for row in studies]


def _write_table(folder: Path, scans: int, ending: str) -> None:
    rows = ((f"{number}{ending}", number % 2) for number in range(scans))
    write_csv(folder / "all.csv", [("scan", "label"), *rows])


def _draw(number: int, slices: int) -> tuple[Array, Array]:
    values, _, affine = Phantom(size=512).draw(number, number % 2, slices)
    across = np.linspace(-1, 1, 512)
    values[np.hypot(across, across[:, None]) > 1] = -2048  # Outside the field of view.
    return values, affine


def _write_scan(path: Path, number: int, slices: int) -> None:
    path.write_bytes(gzip.compress(nibabel.Nifti1Image(*_draw(number, slices)).to_bytes(), 1))


def _write_dicom(folder: Path, voxels: Array) -> None:
    image = pydicom.Dataset()
    image.SOPClassUID, image.SeriesInstanceUID = uid.CTImageStorage, uid.generate_uid()
    image.ImageOrientationPatient, image.PixelSpacing = [1, 0, 0, 0, 1, 0], [0.7, 0.7]
    for index, plane in enumerate(voxels):
        image.set_pixel_data(np.ascontiguousarray(plane), "MONOCHROME2", 16)
        image.ImagePositionPatient = [0, 0, -8 * index]
        image.save_as(folder / f"{index}.dcm", enforce_file_format=True)
