"""The slice store: each scan decoded once, and memory-mapped by every task and run after that."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import xxhash

from slicestack.errors import require
from slicestack.files import atomic, digest, read_json, write_json
from slicestack.scans.body import sample
from slicestack.scans.exposure import Exposure, exposure
from slicestack.scans.formats import reading, source_files
from slicestack.scans.prepare import Preparation, value_range
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Array, Scan

VERSION = 1  # Raise it when reading or preparation gives other values, or `Facts` changes.


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of a scan without reading it again."""

    fingerprint: str
    content: str  # A hash of its prepared slices.
    distinct: int  # How many prepared slices there are.
    shape: list[int]
    spacing: list[float]
    low: float  # The 0.5th percentile, before windowing.
    high: float
    mean: float
    exposure: Exposure
    patient: str
    modality: str
    notes: list[str]


def describe(scan: Scan, slices: Array) -> Facts:
    low, high = value_range(scan)
    return Facts(
        fingerprint=scan.fingerprint(),
        content=xxhash.xxh3_128_hexdigest(slices.data),
        distinct=len(slices),
        shape=list(scan.voxels.shape),
        spacing=list(scan.spacing),
        low=low,
        high=high,
        mean=float(sample(scan.voxels).mean(dtype=np.float64)),
        exposure=exposure(slices),
        patient=scan.patient,
        modality=scan.modality,
        notes=list(scan.notes),
    )


def prepare_scan(path: Path, series: str, preparation: Preparation) -> tuple[Facts, Array]:
    """Read a scan, and keep only its facts and prepared slices."""
    scan = read_scan(path, series)
    slices = preparation(scan)
    return describe(scan, slices), slices


class SliceStore:
    """One small file of facts for each source as it now is, and one array for each content."""

    def __init__(self, cache: Path, preparation: Preparation) -> None:
        self.preparation = preparation
        self.folder = cache / "slices" / digest(VERSION, preparation.key)

    def add(self, path: Path, series: str = "") -> Facts:
        """Prepare a scan, unless its files are unchanged since it last was."""
        note = self.folder / f"{digest(_identity(path), series)}.json"
        if note.exists():
            facts = Facts(**read_json(note))
            if self._array(facts).exists():
                return facts
        facts, slices = prepare_scan(path, series, self.preparation)
        with atomic(self._array(facts)) as draft:
            draft.write_bytes(slices.data)
        write_json(note, asdict(facts))
        return facts

    def lesions(self, mask: Path, facts: Facts) -> list[bool]:
        """For each of a scan's prepared slices, whether its mask marks anything there."""
        note = self.folder / f"{digest(_identity(mask), facts.shape)}.json"
        if not note.exists():
            write_json(note, marked_slices(mask, facts, self.preparation))
        return list(read_json(note))

    def slices(self, facts: Facts) -> Array:
        """(distinct slices, size, size) as uint8, read from disk only where it is used."""
        size = self.preparation.size
        return np.memmap(self._array(facts), np.uint8, "r", shape=(facts.distinct, size, size))

    def _array(self, facts: Facts) -> Path:
        return self.folder / f"{facts.content}.uint8"


def marked_slices(mask: Path, facts: Facts, preparation: Preparation) -> list[bool]:
    voxels = read_scan(mask).voxels
    require(
        list(voxels.shape) == facts.shape,
        f"{mask} has the shape {voxels.shape}, and its scan {tuple(facts.shape)}. "
        "Resample the mask to the scan, or leave it out.",
    )
    return [bool(voxels[index].max() > 0) for index in preparation.picked(len(voxels))]


def _identity(path: Path) -> list[tuple[str, int, int, int]]:
    """Changes with any write: programs can restore a modification time, but not a change time."""
    with reading(path):
        stats = [(file, file.stat()) for file in source_files(Path(os.path.realpath(path)))]
    return [(str(file), s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in stats]
