"""Synthetic cohorts for timing. Each is written once under the benchmark's folder."""

import gzip
from pathlib import Path

import nibabel
import numpy as np

from slicestack.cohort.phantom import Phantom
from slicestack.cohort.table import read_table
from slicestack.files import atomic
from slicestack.parallel import ahead
from slicestack.spreadsheet import read_csv, write_csv


def full_size(folder: Path, data: Path, scans: int = 20) -> list[Path]:
    """Noisy 512 x 512 scans with MosMed's slice counts, compressed as MosMed's are."""
    root = folder / "full-size"
    if not root.exists():
        header, *studies = read_csv(data / "mosmed/studies.csv")
        counts = [int(row[header.index("slices")]) for row in studies[:: len(studies) // scans]]
        with atomic(root) as draft:
            draft.mkdir()
            list(ahead(lambda n: write_scan(draft / f"{n}.nii.gz", n, counts[n]), range(scans)))
            sides = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
            rows = [(f"{n}.nii.gz", n % 2, side) for n, side in enumerate(sides)]
            write_csv(draft / "few.csv", [("scan", "label", "split"), *rows])
            write_csv(
                draft / "all.csv",
                [("scan", "label"), *((f"{n}.nii.gz", n % 2) for n in range(scans))],
            )
    return [entry.path for entry in read_table(root / "all.csv").entries]


def write_scan(path: Path, number: int, slices: int) -> None:
    values, _, affine = Phantom(size=512).draw(number, number % 2, slices)
    across = np.linspace(-1, 1, 512)
    values[np.hypot(across, across[:, None]) > 1] = -2048  # Outside the field of view.
    path.write_bytes(gzip.compress(nibabel.Nifti1Image(values, affine).to_bytes(), 1))


def many(folder: Path, scans: int) -> Path:
    """A table of many tiny scans of noise, to see what grows with the cohort."""
    root = folder / f"many-{scans}"
    if not root.exists():
        random = np.random.default_rng(0)
        with atomic(root) as draft:
            write_csv(
                draft / "all.csv", [("scan", "label"), *((f"{n}.nii", n % 2) for n in range(scans))]
            )
            for number in range(scans):
                values = random.integers(-1000, 400, (32, 32, 4), np.int16)
                nibabel.Nifti1Image(values, np.eye(4)).to_filename(draft / f"{number}.nii")
    return root / "all.csv"
