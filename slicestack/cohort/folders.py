"""Cohorts whose labels are folder names: one folder a class, and MosMed's layout."""

import re
from pathlib import Path

from slicestack.cohort.entries import Entry, Listing
from slicestack.errors import listing, require
from slicestack.scans.find import scans_among
from slicestack.scans.formats import children, files_under, has_suffix

_GRADE = re.compile(r"CT-[0-4]", re.IGNORECASE)
_STUDY = re.compile(r"(study_\d+)(_mask)?\.nii(\.gz)?", re.IGNORECASE)
_PAPERWORK = (".txt", ".md", ".csv", ".tsv", ".xlsx", ".json", ".pdf", ".raw", ".zraw")


def read_folders(root: Path) -> Listing:
    """List `root/CLASS/SCAN`, where a scan is a file or a folder."""
    _require_folder(root)
    found = Listing(root, [])
    classes = [folder for folder in children(root) if folder.is_dir()]
    require(
        not {"train", "test"} <= {folder.name.casefold() for folder in classes},
        f"{root} has train and test folders where the classes should be. "
        "List the scans in a table with a split column, and use data=table.",
    )
    for folder in classes:
        entries = children(folder)
        scans = scans_among(entries)
        if not scans:
            found.faults.append(
                f"{folder} holds no scans. Give each scan its own file or folder in it, or move it."
            )
        elif stray := [
            file.name
            for file in sorted(set(entries) - set(scans))
            if file.is_file() and not has_suffix(file, _PAPERWORK)
        ]:
            found.notes.append(f"{folder}: not whole scans, so left out: {listing(stray)}.")
        found.entries.extend(_entry(root, scan, folder.name) for scan in scans)
    require(classes, f"{root} has no folders. Put each class's scans in a folder named after it.")
    return found


def read_mosmed(root: Path) -> Listing:
    """List every `CT-n/study_NNNN.nii.gz` at any depth under `root`, with its mask."""
    _require_folder(root)
    studies, masks = [], {}
    for file in files_under(root):
        if match := _STUDY.fullmatch(file.name):
            if match[2]:
                masks[match[1].lower()] = file
            elif _GRADE.fullmatch(file.parent.name):
                studies.append((match[1].lower(), file))
    require(studies, f"{root} holds no CT-n/study_NNNN.nii.gz. Point data.root at unpacked MosMed.")
    return Listing(
        root, [_entry(root, f, f.parent.name.upper(), masks.get(study)) for study, f in studies]
    )


def is_mosmed(root: Path) -> bool:
    return any(
        _STUDY.fullmatch(f.name) and _GRADE.fullmatch(f.parent.name) for f in files_under(root)
    )


def _require_folder(root: Path) -> None:
    require(root.is_dir(), f"{root} is not a folder. Check the path of the cohort.")


def _entry(root: Path, scan: Path, label: str, mask: Path | None = None) -> Entry:
    return Entry(name=scan.relative_to(root).as_posix(), path=scan, label=label, mask=mask)
