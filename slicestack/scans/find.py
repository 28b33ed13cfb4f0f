"""Telling a folder that is one scan from a folder of scans."""

from pathlib import Path

from slicestack.errors import UserError
from slicestack.scans.formats import IMAGES, ITK, NIFTI, children, files_under, has_suffix, is_dicom


def find_scans(path: Path) -> list[Path]:
    """The scans at or below `path`. With none, `path` itself, for reading to refuse."""
    return (_scans_in(path) if path.is_dir() else []) or [path]


def scans_among(entries: list[Path]) -> list[Path]:
    """The scans among a folder's entries, when the folder is not itself one scan."""
    found = []
    for entry in entries:
        if entry.is_dir():
            found += find_scans(entry)
        elif has_suffix(entry, NIFTI + ITK) or _is_whole_scan(entry):
            found.append(entry)
    return found


def _scans_in(folder: Path) -> list[Path]:
    entries = children(folder)
    files = files_under(folder)
    if not any(has_suffix(file, NIFTI + ITK) for file in files):
        if len(_studies(files)) == 1:
            return [folder]
        pictures = {file.parent for file in files if has_suffix(file, IMAGES)}
        if pictures == {folder} and not any(e.is_dir() or _is_whole_scan(e) for e in entries):
            return [folder]
    found = scans_among([e for e in entries if not e.is_dir() or files_under(e)])
    # Loose slices beside other scans are one more scan: reading them reports any conflict.
    loose = any(e.is_file() and e not in found and is_dicom(e) and _peek(e)[1] for e in entries)
    return [folder, *found] if loose else found


def _studies(files: list[Path]) -> set[str]:
    """The DICOM studies among `files`, from one slice a folder; it stops at the second."""
    studies: set[str] = set()
    seen: set[Path] = set()
    for file in files:
        if file.parent not in seen and not has_suffix(file, IMAGES) and is_dicom(file):
            study, frames = _peek(file)
            if frames:
                studies.add(study)
            if frames == 1:
                seen.add(file.parent)
            if len(studies) > 1:
                break
    return studies


def _is_whole_scan(file: Path) -> bool:
    """Whether this is a multi-page TIFF or a multi-frame DICOM file."""
    if not has_suffix(file, (".tif", ".tiff")):
        return is_dicom(file) and _peek(file)[1] > 1
    from PIL import Image

    try:
        with Image.open(file) as image:
            return bool(getattr(image, "is_animated", False))
    except OSError:
        return False


def _peek(file: Path) -> tuple[str, int]:
    """A DICOM file's study and number of frames. A broken file counts as a slice of its own."""
    from slicestack.scans.dicom_frames import frames_of

    try:
        frames = frames_of(file)
    except UserError:
        return str(file.parent), 1
    if not frames:
        return "", 0
    header = frames[0].dataset
    return f"{header.get('PatientID')} {header.get('StudyInstanceUID') or file.parent}", len(frames)
