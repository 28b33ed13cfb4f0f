"""Taking a split that someone else published."""

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from slicestack.cohort.entries import Listing
from slicestack.cohort.table import read_table
from slicestack.errors import UserError, listing, require
from slicestack.files import read_json


def with_published_split(cohort: Listing, file: Path) -> Listing:
    """Put each scan on the side that `file` gives it, matching by file name.

    `file` is a table with `scan` and `split`, or either of He et al.'s `nii_train.json` and
    `nii_test.json`, with the other beside it.
    """
    require(file.is_file(), f"{file} is not a file. Check split.file.")
    sides: dict[str, str] = {}
    for name, side in _json_sides(file) if file.suffix.lower() == ".json" else _table_sides(file):
        require(
            sides.setdefault(_stem(name), side) == side,
            f"{file} has {_stem(name)} on two sides. Scans are matched by file name; keep one.",
        )
    missing = [entry.name for entry in cohort.entries if _stem(entry.name) not in sides]
    require(not missing, f"{file} gives no side for {listing(missing)}. Is it this cohort's split?")
    entries = [replace(entry, split=sides[_stem(entry.name)]) for entry in cohort.entries]
    absent = len(sides.keys() - {_stem(entry.name) for entry in entries})
    notes = [f"{file} lists {absent} scans that this cohort lacks."] if absent else []
    return replace(cohort, entries=entries, notes=cohort.notes + notes)


def _stem(name: str) -> str:
    return re.sub(r"\.nii(\.gz)?$", "", PurePosixPath(name).name.lower())


def _table_sides(file: Path) -> list[tuple[str, str]]:
    table = read_table(file, required=("scan", "split"))
    require(not table.faults, listing(table.faults, separator="\n"))
    return [(entry.name, entry.split) for entry in table.entries]


def _json_sides(file: Path) -> list[tuple[str, str]]:
    """These files nest as class, patient, scan, list of file names."""
    sides = []
    for side in ("train", "test"):
        part = file.with_name(re.sub(r"(train|test)(?=\.json$)", side, file.name))
        require(side in part.name and part.is_file(), f"{file} needs nii_{side}.json beside it.")
        try:
            scans = [s for group in read_json(part).values() for s in group.values()]
            sides += [(str(names[0]), side) for scan in scans for names in scan.values()]
        except (AttributeError, LookupError, TypeError) as error:
            raise UserError(f"{part} is not laid out as He et al.'s. Use a table.") from error
    return sides
