"""Label tables, as people save them."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from slicestack.cohort.entries import Entry, Listing
from slicestack.cohort.grid import Grid, read_grids
from slicestack.errors import UserError, listing, require

# The headers that each column is found under, best first. The `study_file`, `category` and
# `mask_file` are those of MosMed's registry.
HEADERS = {
    "scan": ("scan", "study_file"),
    "label": ("label", "category"),
    "patient": ("patient", "patient_id", "subject", "subject_id", "participant_id", "pid", "mrn"),
    "split": ("split",),
    "mask": ("mask", "mask_file"),
    "series": ("series",),
}
SIDES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_TITLE_ROWS = 100

Columns = Mapping[str, str | None]  # From our name to the user's header; None ignores the column.


def read_table(
    path: Path,
    columns: Columns | None = None,
    clinical: Sequence[str] = (),
    required: Sequence[str] = ("scan", "label"),
) -> Listing:
    """List a table's scans. Faults in single rows are collected, so that all can be shown."""
    columns = columns or {}
    for name in columns:
        require(name in HEADERS, f"There is no column {name} to map. Map {', '.join(HEADERS)}.")
    wanted = {
        name: (mapped,) if (mapped := columns.get(name)) else HEADERS[name]
        for name in HEADERS
        if columns.get(name, "") is not None or name in required
    } | {f"clinical {name}": (name,) for name in clinical}
    needed = [name for name in wanted if name in required or columns.get(name) or " " in name]
    grid, top, places = _find_header(path, wanted, needed)

    found = Listing(path, [])
    header = grid[top]
    for number, cells in enumerate(grid[top + 1 :], top + 2):
        if not any(cells) or cells == header:
            continue
        row = f"{path}, row {number}: "
        values = {name: cells[at] if at < len(cells) else "" for name, at in places.items()}
        if fault := _row_fault(values, cells[len(header) :]):
            found.faults.append(row + fault)
            continue
        found.entries.append(
            Entry(
                name=values["scan"].replace("\\", "/"),
                path=_locate(path, values["scan"]),
                label=values.get("label", ""),
                row=row,
                patient=values.get("patient", ""),
                split=SIDES.get(values.get("split", "").casefold(), ""),
                mask=_locate(path, values["mask"]) if values.get("mask") else None,
                series=values.get("series", ""),
                clinical={name: values[f"clinical {name}"] for name in clinical},
            )
        )
    require(found.entries or found.faults, f"{path} has no rows under its header. Add the scans.")
    return found


def _plain(header: str) -> str:
    return re.sub(r"[\s_-]", "", header).casefold()


def _find_header(
    path: Path, wanted: Mapping[str, Sequence[str]], needed: Sequence[str]
) -> tuple[Grid, int, dict[str, int]]:
    """The one grid that has the needed columns, its header's row, and each column's place."""
    matches: list[tuple[Grid, int, dict[str, int]]] = []
    nearest: tuple[int, int, Sequence[str], Sequence[str]] = (0, 0, needed, ())
    for grid in read_grids(path):
        for top, cells in enumerate(grid[:_TITLE_ROWS]):
            plain = [_plain(cell) for cell in cells]
            places = {
                name: plain.index(_plain(header))
                for name, headers in wanted.items()
                for header in reversed(headers)
                if _plain(header) in plain
            }
            if missing := [name for name in needed if name not in places]:
                seen = (len(places), sum(map(bool, cells)), missing, cells)
                nearest = max(nearest, seen, key=lambda near: near[:2])
                continue
            for at in places.values():
                require(
                    plain.count(plain[at]) == 1,
                    f"{path} has two columns named {cells[at]}. Rename one.",
                )
            if not matches or matches[0][0] != grid:
                matches.append((grid, top, places))
            break
    require(len(matches) < 2, f"{path} has several sheets that list scans. Keep one of them.")
    if matches:
        return matches[0]
    name, shown = nearest[2][0], [repr(cell[:40]) for cell in nearest[3] if cell]
    advice = f"Rename it, or map it: data.columns.{name}=HEADER or --column {name}=HEADER."
    raise UserError(
        f"{path} has no column named {wanted[name][0]}; it has {listing(shown, 10) or 'none'}. "
        + (advice if name in HEADERS else "Check the names of the clinical columns.")
    )


def _row_fault(values: Mapping[str, str], beyond_header: Sequence[str]) -> str:
    if any(beyond_header):
        return "it has more cells than the header. Put quotes around text that holds a separator."
    if any("\n" in values.get(name, "") for name in HEADERS):
        return "a cell runs over several lines. Look for a quote that is never closed."
    for name in ("scan", "label", "patient", "split"):
        if values.get(name) == "":
            return f"the {name} is empty. Fill it in, or delete the row."
    if values.get("split", "train").casefold() not in SIDES:
        return f"the split is {values['split']!r}. Write train, val or test."
    return ""


def _locate(table: Path, written: str) -> Path:
    """Paths are relative to the table. MosMed's registry starts even those with a slash."""
    written = written.replace("\\", "/")
    if re.match(r"/(studies|masks)/", written) and not Path(written).exists():
        written = written[1:]
    return table.parent / written
