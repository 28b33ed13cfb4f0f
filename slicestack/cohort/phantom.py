"""Synthetic chest CTs, in MosMed's layout and grades.

Anatomy, slice count, spacing and noise are drawn without regard to the grade, so that only the
ground-glass lesions tell the classes apart.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import nibabel
import numpy as np
from isal import igzip

from slicestack.errors import require
from slicestack.files import atomic
from slicestack.parallel import ahead
from slicestack.scans.scan import Array
from slicestack.terminal import track

VERSION = 1  # Part of the name of a generated cohort's folder.
GRADE_SHARES = (0.40, 0.32, 0.16, 0.08, 0.04)
_LESIONS = ((0, 0), (2, 3), (4, 6), (7, 9), (10, 13))  # The fewest and the most, by grade.
_LUNG_HU = -850


@dataclass(frozen=True, kw_only=True)
class Phantom:
    scans: int = 120
    size: int = 128
    slices: Sequence[int] = (10, 14)  # The fewest and the most.
    difficulty: float = 0.0  # From large, dense lesions at 0 to small, faint ones at 1.
    seed: int = 0

    def __post_init__(self) -> None:
        require(
            1 <= self.scans <= 100_000, f"The phantom has {self.scans} scans. Give 1 to 100000."
        )
        require(32 <= self.size <= 1024, f"The phantom's size is {self.size}. Give 32 to 1024.")
        require(
            len(self.slices) == 2 and 4 <= self.slices[0] <= self.slices[1] <= 2000,
            f"The phantom's slices are {self.slices}. Give [fewest,most], from 4 to 2000.",
        )
        require(0 <= self.difficulty <= 1, f"The difficulty is {self.difficulty}. Give 0 to 1.")
        require(self.seed >= 0, f"The phantom's seed is {self.seed}. Give 0 or more.")

    def write(self, root: Path) -> None:
        """Write the cohort, with its masks, as a new folder."""
        places = (np.arange(self.scans) + 0.5) / self.scans
        grades = np.searchsorted(np.cumsum(GRADE_SHARES), places)
        with atomic(root) as draft:
            written = ahead(lambda n: self.write_study(draft, n + 1, grades[n]), range(self.scans))
            for _ in track(written, "Making synthetic scans", self.scans):
                pass

    def write_study(self, root: Path, number: int, grade: int, slices: int | None = None) -> None:
        values, mask, affine = self.draw(number, grade, slices)
        _save(root / f"studies/CT-{grade}/study_{number:04}.nii.gz", values, affine)
        if grade:
            _save(root / f"masks/study_{number:04}_mask.nii.gz", mask.view(np.uint8), affine)

    def draw(
        self, number: int, grade: int, slices: int | None = None
    ) -> tuple[Array, Array, Array]:
        """One study's Hounsfield units and lesion mask, both in LAS, and their affine."""
        anatomy, disease = np.random.default_rng([self.seed, number]).spawn(2)
        drawn = int(anatomy.integers(self.slices[0], self.slices[1] + 1))
        values, lungs = _chest(anatomy, slices or drawn, self.size)
        mask = _add_lesions(disease, values, lungs, grade, self.difficulty)
        noise = anatomy.uniform(10, 25)
        for plane in values:
            plane[:] = cv2.GaussianBlur(plane, (3, 3), 0.6)
            plane += noise * anatomy.standard_normal(plane.shape, np.float32)
        pixel = anatomy.uniform(330, 400) / self.size
        affine = np.diag([-pixel, pixel, 328 / len(values), 1])
        return values.round().astype(np.int16)[::-1, ::-1].T, mask[::-1, ::-1].T, affine


def _chest(random: np.random.Generator, count: int, size: int) -> tuple[Array, Array]:
    """A healthy chest, head first, and where its lungs are."""
    values = np.full((count, size, size), -1000, np.float32)
    lungs = np.zeros(values.shape, np.uint8)
    centre = random.uniform(-0.04, 0.04, 2)
    stretch = random.uniform((0.74, 0.54), (0.90, 0.70))
    tissue, fat, air = random.normal((40, -95, _LUNG_HU), (8, 8, 20))

    def oval(plane: Array, place: Sequence[float], radii: Sequence[float], value: float) -> None:
        middle = (centre + stretch * place + 1) * size / 2
        cv2.ellipse(plane, (tuple(middle), tuple(stretch * radii * size), 0.0), (value,), -1)

    for index, (plane, lung) in enumerate(zip(values, lungs, strict=True)):
        height = (index + 0.5) / count
        fullness = np.sin(np.pi * (0.08 + 0.84 * height**1.2)) ** 0.5
        oval(plane, (0, 0), (1, 1), fat)
        oval(plane, (0, 0), (0.93, 0.90), tissue)
        for angle in np.linspace(0, 2 * np.pi, 12, endpoint=False) + 3 * height:
            oval(plane, (0.87 * np.cos(angle), 0.82 * np.sin(angle)), (0.035, 0.04), 500)
        for side in (-1, 1):
            oval(lung, (0.43 * side, 0.02), (0.35 * fullness, 0.66 * fullness), 1)
        heart = max(0.0, 1 - ((height - 0.68) / 0.28) ** 2) ** 0.5
        oval(lung, (0.12, -0.25), (0.30 * heart, 0.36 * heart), 0)
        inside = np.full_like(plane, air)
        for _ in range(40):  # Vessels, which thin out away from the hilum.
            hilum = np.array([random.choice((-0.15, 0.15)), 0])
            way = random.normal(0, 0.35, 2)
            ends = (centre + stretch * (hilum + np.outer((1, random.uniform(1, 1.3)), way)) + 1) / 2
            start, end = (ends * size).astype(int).tolist()
            width = max(1, round(size * 0.012 * np.exp(-2 * np.hypot(*way))))
            cv2.line(inside, start, end, (random.uniform(-600, -100),), width)
        np.copyto(plane, inside, where=lung.view(bool))
        oval(plane, (0, 0.62), (0.10, 0.14), 350)
        if height < 0.35:
            oval(plane, (0, -0.1), (0.045, 0.06), -1000)
    return values, lungs.view(bool)


def _add_lesions(
    random: np.random.Generator, values: Array, lungs: Array, grade: int, difficulty: float
) -> Array:
    """Paint ground-glass patches into the lungs, and return their mask."""
    count, size, _ = values.shape
    mask = np.zeros(values.shape, bool)
    rows, columns = np.ogrid[:size, :size]
    for _ in range(random.integers(_LESIONS[grade][0], _LESIONS[grade][1] + 1)):
        middle = int(random.integers(count))
        row, column = random.choice(np.argwhere(lungs[middle]))
        radius = size * random.uniform(0.06, 0.09) * (1 - 0.6 * difficulty)
        reach = int(count * random.uniform(0.04, 0.12) * (1 - 0.6 * difficulty))
        density = random.uniform(350, 500) * (1 - 0.65 * difficulty)
        distance = np.hypot(rows - row, columns - column) / radius
        for index in range(max(middle - reach, 0), min(middle + reach + 1, count)):
            ragged = cv2.resize(random.normal(1, 0.15, (24, 24)), (size, size))
            taper = 1 + 0.3 * abs(index - middle) / (reach + 1)
            opacity = np.clip((1.2 - distance * ragged * taper) / 0.4, 0, 1) * lungs[index]
            hazy = _LUNG_HU + density * opacity
            np.maximum(values[index], hazy, out=values[index], where=opacity > 0)
            mask[index] |= opacity > 0.5
    return mask


def _save(path: Path, values: Array, affine: Array) -> None:
    plain = io.BytesIO()
    nibabel.Nifti1Image(values, affine).to_stream(plain)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(igzip.compress(plain.getbuffer(), 1, mtime=0))
