"""Telling the kinds of scan file apart, without loading their readers."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from slicestack.errors import UserError

NIFTI = (".nii", ".nii.gz")
ITK = (".nrrd", ".nhdr", ".mha", ".mhd")
IMAGES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")


def has_suffix(path: Path, suffixes: tuple[str, ...]) -> bool:
    return path.name.lower().endswith(suffixes)


def is_dicom(path: Path) -> bool:
    """Judge by content, since DICOM files have any name. A broken `.dcm` counts, to be reported."""
    if has_suffix(path, (".dcm", ".ima")):
        return True
    with path.open("rb") as file:
        start = file.read(132)
    if len(start) < 132 and not start[:128].strip(b"\0"):  # Cut short within its preamble?
        return re.fullmatch(r"[\w.-]*\d", path.name) is not None
    # Old files have no preamble, and begin with an early element of group 2 or 8.
    return start[128:] == b"DICM" or (start[:2] in (b"\x02\0", b"\x08\0") and start[3:4] == b"\0")


def natural_order(path: Path) -> list[tuple[str, int]]:
    """A sort key that puts 2.png before 10.png."""
    pieces = re.findall(r"(\D*)(\d*)", str(path).casefold())
    return [(text, int(number or -1)) for text, number in pieces]


def children(folder: Path) -> list[Path]:
    """What a folder holds, in natural order, less what operating systems hide there."""
    hidden = (".", "__MACOSX", "Thumbs.db", "desktop.ini")
    return sorted((p for p in folder.iterdir() if not p.name.startswith(hidden)), key=natural_order)


def files_under(path: Path) -> list[Path]:
    """`path` if it is a file, else the files below it at any depth."""
    if not path.is_dir():
        return [path]
    inside = Path(os.path.realpath(path))
    return [
        file
        for child in children(path)
        if not (child.is_symlink() and inside.is_relative_to(child.resolve()))  # A loop.
        for file in files_under(child)
    ]


def source_files(path: Path) -> list[Path]:
    """Every file on which the scan at `path` may depend."""
    if not has_suffix(path, (".nhdr", ".mhd", ".nrrd", ".mha")) or path.is_dir():
        return files_under(path)
    with path.open("rb") as file:
        named = re.search(
            rb"(?im)^(?:ElementDataFile|data ?file) *[=:] *(.+?)\s*$", file.read(2**16)
        )
    if named is None or named[1].upper() == b"LOCAL":
        return [path]
    data = path.parent / os.fsdecode(named[1])
    return [path, data] if data.is_file() else files_under(path.parent)  # A list or a pattern.


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a format's library raises on a bad file into an error that names the file."""
    try:
        yield
    except UserError:
        raise
    except MemoryError as error:
        raise UserError(f"{path} does not fit in memory. Crop or downsample it.") from error
    except Exception as error:
        cause = (str(error).strip() or type(error).__name__).splitlines()[-1].strip()[:200]
        raise UserError(
            f"{path} cannot be read ({cause}). It may be truncated or damaged: copy it again."
        ) from error
