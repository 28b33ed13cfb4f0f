"""Dealing patients into parts, stratified by label, without moving those already placed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from slicestack.files import digest


@dataclass(frozen=True)
class Patient:
    name: str
    stratum: str  # The rarest of the labels on this patient's scans.
    lot: str  # The lowest of their fingerprints: renaming files or patients changes no draw.


def deal(
    patients: Sequence[Patient], shares: Mapping[str, float], placed: Mapping[str, str], seed: str
) -> dict[str, str]:
    """Give each patient a part: their old one, else the one that is furthest below its share.

    An empty part goes first, so three patients of a label are enough to reach three parts.
    """
    parts = {patient.name: placed[patient.name] for patient in patients if patient.name in placed}
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for patient in patients:
        if patient.name in parts:
            counts[patient.stratum][parts[patient.name]] += 1
    for patient in sorted(patients, key=lambda patient: digest(seed, patient.lot)):
        if patient.name not in parts:
            count = counts[patient.stratum]
            part = max(
                shares, key=lambda p: (count[p] == 0, shares[p] * (count.total() + 1) - count[p])
            )
            parts[patient.name] = part
            count[part] += 1
    return parts
