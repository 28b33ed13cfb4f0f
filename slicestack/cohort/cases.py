"""A cohort once its scans are read."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from slicestack.cohort.entries import Entry
from slicestack.cohort.facts import Facts

Item = TypeVar("Item")


@dataclass(frozen=True)
class Case:
    entry: Entry
    facts: Facts
    lesions: Sequence[bool] | None = None  # By prepared slice, if the scan has a mask.
    outlines: str = ""  # What names them in the store, if the mask gives any.

    @property
    def patient(self) -> str:
        """The table's patient, else DICOM's, else the scan itself."""
        return self.entry.patient or self.facts.patient or self.entry.name

    @property
    def masked(self) -> bool:
        """An empty mask is taken for a missing one."""
        return any(self.lesions or ())

    @property
    def outlined(self) -> bool:
        """Whether stage 1 can learn from its outlines."""
        return self.masked and bool(self.outlines)


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups
