"""Options that several commands share, as the library's own types."""

from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress

from slicestack.cohort.entries import Listing
from slicestack.cohort.folders import is_mosmed, read_folders, read_mosmed
from slicestack.cohort.table import read_table
from slicestack.errors import require
from slicestack.scans.prepare import Preparation


def preparation_of(options: Namespace) -> Preparation:
    window = options.window
    with suppress(ValueError):
        window = [float(end) for end in window.strip("[]").split(",")]
    return Preparation(
        size=options.size, depth=options.depth, window=window, crop=not options.no_crop
    )


def cohort_of(options: Namespace, clinical: Sequence[str] = ()) -> Listing:
    if options.cohort.is_dir():
        require(not clinical, "This model needs clinical columns. Give a table, not a folder.")
        return (read_mosmed if is_mosmed(options.cohort) else read_folders)(options.cohort)
    columns = {}
    for mapping in options.column:
        name, _, header = mapping.partition("=")
        require(header, f"--column {mapping} is not NAME=HEADER, such as label=diagnosis.")
        columns[name] = None if header == "null" else header
    return read_table(options.cohort, columns, clinical)
