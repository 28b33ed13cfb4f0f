"""What is kept of a scan beside its prepared slices."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from slicestack.scans.body import Frame, sample
from slicestack.scans.exposure import Exposure, exposure
from slicestack.scans.prepare import Preparation, value_range
from slicestack.scans.read import read_scan
from slicestack.scans.scan import Array, Scan


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What is known of a scan without reading it again."""

    fingerprint: str
    content: str  # A hash of its prepared slices.
    distinct: int  # How many prepared slices there are.
    shape: list[int]
    spacing: list[float]
    frame: list[list[int | None]]  # Where the prepared rows, and columns, start and stop.
    low: float  # The 0.5th percentile, before windowing.
    high: float
    mean: float
    exposure: Exposure
    patient: str
    modality: str
    notes: list[str]


def describe(scan: Scan, slices: Array, frame: Frame) -> Facts:
    low, high = value_range(scan)
    return Facts(
        fingerprint=scan.fingerprint(),
        content=xxhash.xxh3_128_hexdigest(slices.data),
        distinct=len(slices),
        shape=list(scan.voxels.shape),
        spacing=list(scan.spacing),
        frame=[[ends.start, ends.stop] for ends in frame],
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
    frame = preparation.frame(scan)
    slices = preparation.framed(scan, frame)
    return describe(scan, slices, frame), slices
