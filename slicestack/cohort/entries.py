"""A cohort as its owner lists it, before any scan is read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Entry:
    name: str  # As the user wrote it; results use this.
    path: Path
    label: str
    row: str = ""  # Such as "labels.csv, row 14: ", to start a message with.
    patient: str = ""
    split: str = ""
    mask: Path | None = None
    series: str = ""
    clinical: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Listing:
    source: Path  # The table or folder.
    entries: list[Entry]
    faults: list[str] = field(default_factory=list)  # Each blocks training.
    notes: list[str] = field(default_factory=list)
