"""Choosing the one real series in a DICOM study."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from pydicom.uid import SecondaryCaptureImageStorage

from slicestack.errors import UserError, listing, require
from slicestack.scans.dicom_frames import Frame


@dataclass(frozen=True)
class Series:
    frames: list[Frame]

    def tag(self, name: str) -> str:
        return " ".join(str(self.frames[0].dataset.get(name) or "").split())

    def __str__(self) -> str:
        description, uid = self.tag("SeriesDescription"), self.tag("SeriesInstanceUID")
        number = self.tag("SeriesNumber") or "?"
        return f'number {number}, "{description}", {len(self.frames)} images, UID {uid or "none"}'


def choose_series(path: Path, frames: Iterable[Frame], wanted: str) -> Series:
    """The series that `wanted` names, or the only one that is not a scout or a capture."""
    groups: dict[str, list[Frame]] = defaultdict(list)
    for frame in frames:
        header = frame.dataset
        if "LOCALIZER" not in (header.get("ImageType") or ()):
            names = ("PatientID", "StudyInstanceUID", "SeriesNumber", "SeriesDescription")
            key = header.get("SeriesInstanceUID") or str([header.get(name) for name in names])
            groups[key].append(frame)
    everything = [Series(group) for group in groups.values()]
    require(
        everything,
        f"{path} holds only scouts, colour captures or reports. Give the folder of the slices.",
    )
    found = _named(everything, wanted) if wanted else everything
    preferences: list[Callable[[Series], bool]] = [
        lambda series: any(frame.position is not None for frame in series.frames),
        lambda series: len(series.frames) > 1,
        lambda series: not series.tag("SOPClassUID").startswith(SecondaryCaptureImageStorage),
    ]
    for preferred in preferences:
        found = list(filter(preferred, found)) or found
    if len(found) == 1:
        return found[0]
    problem = f"holds {len(found)} series" if found else f'has no series like "{wanted}"'
    raise UserError(
        f"{path} {problem}:\n  "
        + listing([str(series) for series in found or everything], 12, "\n  ")
        + "\nChoose one by description, number or UID: with --series, with data.series, "
        "or in a table's series column."
    )


def _named(everything: list[Series], wanted: str) -> list[Series]:
    wanted = " ".join(wanted.split()).casefold()
    names = ("SeriesInstanceUID", "SeriesDescription", "SeriesNumber")
    exact = [s for s in everything if any(s.tag(name).casefold() == wanted for name in names)]
    return exact or [s for s in everything if wanted in s.tag("SeriesDescription").casefold()]
