"""The cells of a CSV, TSV or xlsx file, as text."""

import csv
import io
import zipfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from slicestack.errors import UserError, require

Grid = list[list[str]]

MOST_BYTES = 200 * 2**20
MOST_ROWS = 1_048_576  # A full spreadsheet.


def read_grids(path: Path) -> Iterator[Grid]:
    """Each way to read the file: one grid a sheet, or one a separator."""
    require(path.is_file(), f"{path} is not a file. Check the path of the label table.")
    _check_size(path, path.stat().st_size)
    require(
        path.suffix.lower() not in (".xls", ".ods", ".numbers"),
        f"{path} is in a format that is not read. Save it as .xlsx or as CSV UTF-8.",
    )
    yield from _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _separated(path)


def _check_size(path: Path, size: int) -> None:
    require(size <= MOST_BYTES, f"{path} is over {MOST_BYTES // 2**20} MB. Drop unused columns.")


def _separated(path: Path) -> Iterator[Grid]:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8 or as .xlsx.") from error
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            yield [[cell.strip() for cell in row] for row in reader]
        except csv.Error as error:
            raise UserError(
                f"{path}, row {reader.line_num}: {error}. Look for a quote that is never closed."
            ) from error


def _sheets(path: Path) -> list[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=True)
        grids = []
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
            rows = islice(sheet.iter_rows(), MOST_ROWS)
            grids.append([[_shown(c.value, c.number_format) for c in row] for row in rows])
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError) as error:
        raise UserError(f"{path} is not a readable workbook ({error}). Save it again.") from error
    return grids


def _shown(value: object, style: str | None) -> str:
    """A cell as the spreadsheet shows it: 7 in the format 000 is the id 007."""
    if type(value) in (int, float) and isinstance(value, int | float) and value % 1 == 0:
        return str(int(value)).zfill(len(style) if style and set(style) == {"0"} else 0)
    return "" if value is None else str(value).strip()
