"""Stacking a DICOM series into a scan, by the positions of its slices."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from slicestack.errors import require
from slicestack.scans.dicom_frames import Frame, frames_of
from slicestack.scans.dicom_series import choose_series
from slicestack.scans.scan import LPS_TO_RAS, Array, Scan, check_size

_SAME_POSITION_MM = 0.005
_SAME_DIRECTION = 0.01
_AXIAL = np.eye(3)[:2]

# Scanners break the standard's rules for text all the time; none of that changes the voxels.
warnings.filterwarnings("ignore", module=r"pydicom\.")


def read_dicom(path: Path, files: Sequence[Path], wanted: str) -> Scan:
    series = choose_series(path, (frame for file in files for frame in frames_of(file)), wanted)
    notes: list[str] = []
    frames = _one_orientation(path, _located(path, series.frames, notes), notes)
    first = frames[0]
    check_size(path, (*first.shape, len(frames)))
    assert first.directions is not None
    normal = np.cross(*first.directions)
    positions = np.array([frame.position for frame in frames])
    values, kept = _stack(frames, positions @ normal)
    positions = positions[kept]
    if len(kept) < len(frames):
        notes.append(f"{len(frames) - len(kept)} repeated images were left out")
    gaps = np.diff(positions @ normal)
    if len(gaps) and np.ptp(gaps) > 0.1 * np.median(gaps):
        notes.append(
            f"slices lie {gaps.min():.3g} to {gaps.max():.3g} mm apart; some may be missing"
        )

    between_rows, between_columns = first.value("PixelMeasuresSequence", "PixelSpacing") or (1, 1)
    affine = np.eye(4)
    affine[:3, :2] = first.directions.T * (float(between_columns), float(between_rows))
    affine[:3, 2] = (positions[-1] - positions[0]) / len(gaps) if len(gaps) else normal
    affine[:3, 3] = positions[0]
    return Scan.orient(
        path,
        values.T,
        LPS_TO_RAS @ affine,
        patient=series.tag("PatientID"),
        modality=series.tag("Modality"),
        notes=tuple(notes),
    )


def _located(path: Path, frames: list[Frame], notes: list[str]) -> list[Frame]:
    """The frames that have positions. If none has, their numbers stand in for positions."""
    if located := [frame for frame in frames if frame.position is not None]:
        if len(located) < len(frames):
            notes.append(f"{len(frames) - len(located)} images without a position were left out")
        return located
    numbers = [frame.dataset.get("InstanceNumber") for frame in frames]
    require(
        None not in numbers or len({frame.path for frame in frames}) == 1,
        f"{path}: its slices have neither positions nor numbers, so their order is unknown. "
        "Export the series with ImagePositionPatient.",
    )
    notes.append("slices have no positions, so they are taken as axial and numbered head first")
    places = [(int(number or 0), f.index) for number, f in zip(numbers, frames, strict=True)]
    ranks = {place: rank for rank, place in enumerate(sorted(set(places)))}
    return [
        replace(frame, position=np.array([0.0, 0.0, -ranks[place]]), directions=_AXIAL)
        for frame, place in zip(frames, places, strict=True)
    ]


def _one_orientation(path: Path, frames: list[Frame], notes: list[str]) -> list[Frame]:
    """Refuse mixed planes, but for the one reference picture that scanners put in a reformat."""
    directions = np.array([frame.directions for frame in frames])
    alike = np.abs(directions - np.median(directions, axis=0)).max(axis=(1, 2)) < _SAME_DIRECTION
    kept = [frame for frame, same in zip(frames, alike, strict=True) if same]
    if len(kept) < len(frames):
        require(
            len(kept) == len(frames) - 1 > 2,
            f"{path} has two orientations or more in one series. Put each in a folder of its own.",
        )
        notes.append("one image in another orientation was left out")
    for frame in kept:
        require(
            frame.shape == kept[0].shape,
            f"{frame.path} differs in size from {kept[0].path.name}, in the same series. "
            "Put each size in a folder of its own.",
        )
    return kept


def _stack(frames: list[Frame], heights: Array) -> tuple[Array, list[int]]:
    """The values in order of height, and the frames they came from, each position once."""
    order = np.argsort(heights, kind="stable")
    starts = np.diff(heights[order], prepend=-np.inf) > _SAME_POSITION_MM
    slots = (np.cumsum(starts) - 1)[np.argsort(order)]
    values = np.empty((int(starts.sum()), *frames[0].shape), np.int16)
    filled: dict[int, int] = {}
    for number, (frame, slot) in enumerate(zip(frames, slots, strict=True)):
        pixels = frame.pixels()
        if not np.can_cast(pixels.dtype, values.dtype) and not np.array_equal(
            pixels, pixels.astype(values.dtype)
        ):
            values = values.astype(np.float32)
        if filled.setdefault(slot, number) == number:
            values[slot] = pixels
        else:
            require(
                np.array_equal(values[slot], pixels.astype(values.dtype)),
                f"{frame.path} and {frames[filled[slot]].path.name} are different images at one "
                "position, as in a time series. Put each phase in a folder of its own.",
            )
    return values, [filled[slot] for slot in range(len(values))]
