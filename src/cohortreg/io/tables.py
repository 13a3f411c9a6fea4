"""Tables, however a spreadsheet saved them. Every cell stays text."""

import csv
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from charset_normalizer import from_path

from cohortreg.errors import InputError, first_line
from cohortreg.io.atomic import write_text

LARGEST_BYTES = 200 * 2**20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
INVISIBLE = str.maketrans({"\N{NO-BREAK SPACE}": " ", "\N{ZERO WIDTH SPACE}": None, "\0": None})
Row = tuple[int, list[str]]


def _workbook_sheets(path: Path) -> list[list[list[str]]]:
    import openpyxl  # slow to import

    def text(cell: object) -> str:
        value, shown_as = getattr(cell, "value", None), getattr(cell, "number_format", None) or ""
        if isinstance(value, int) and set(shown_as) == {"0"}:  # 1 shown as 001
            return str(value).zfill(len(shown_as))
        return "" if value is None else str(value).translate(INVISIBLE)

    workbook = openpyxl.load_workbook(path, data_only=True)
    return [[[text(cell) for cell in row] for row in sheet.iter_rows()] for sheet in workbook]


def _delimited_readings(path: Path) -> list[Iterable[list[str]]]:
    decoded = from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    text = str(decoded or "").translate(INVISIBLE)
    return [
        csv.reader(io.StringIO(text, newline=""), delimiter=mark, skipinitialspace=True)
        for mark in [mark for mark in "\t,;|" if mark in text] or ["\t"]
    ]


def read_table(path: Path, is_header: Callable[[list[str]], bool], wanted: str) -> list[Row]:
    """The header and the rows under it, each with its line number; blank rows are dropped.

    Args:
        is_header: tells the header, in lower case, from titles above it.
        wanted: the header in words, for the error if there is none.
    """
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    if path.stat().st_size > LARGEST_BYTES:
        raise InputError(f"{path}: is past the limit of {LARGEST_BYTES >> 20} MB for a table")
    try:
        read = _workbook_sheets if path.suffix.lower() == ".xlsx" else _delimited_readings
        for reading in read(path):
            numbered = ((n, [*map(str.strip, row)]) for n, row in enumerate(reading, start=1))
            rows = (row for row in numbered if any(row[1]))
            for row in rows:
                if is_header([*map(str.lower, row[1])]):
                    return [row, *rows]
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read ({first_line(error)}); save it as CSV, TSV or xlsx"
        ) from error
    raise InputError(f"{path}: no header row found; it needs {wanted}")


def as_text(cell: str) -> str:
    """Mark text that a spreadsheet would run as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """CSV if the name says so, else TSV. Missing values are left blank."""
    buffer = io.StringIO()
    delimiter = "," if path.suffix.lower() == ".csv" else "\t"
    writer = csv.writer(buffer, delimiter=delimiter, lineterminator="\n")
    for cells in (columns, *([row.get(column) for column in columns] for row in rows)):
        writer.writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    write_text(path, buffer.getvalue())
