"""Tables of points, with columns x, y and z in mm."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from cohortreg.errors import InputError
from cohortreg.io.tables import from_text, read_table, write_table

POINT_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")


def _number(cell: str) -> float:
    """NaN for text. No anatomy is a metre across, so a comma can only be a decimal mark."""
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan


@dataclass(frozen=True)
class PointTable:
    """Points, with the columns around them."""

    header: list[str]
    rows: list[list[str]]
    axes: list[int]

    @property
    def points(self) -> np.ndarray:
        """(n, d)."""
        numbers = [[_number(row[axis]) for axis in self.axes] for row in self.rows]
        return np.reshape(numbers, (-1, len(self.axes)))

    def write(self, path: Path, points: np.ndarray) -> None:
        """The same table, with other positions."""
        rows = []
        for cells, point in zip(self.rows, points.round(4).tolist(), strict=True):
            row: list[object] = [Numeral(c) if math.isfinite(_number(c)) else c for c in cells]
            for axis, value in zip(self.axes, point, strict=True):
                row[axis] = value
            rows.append(dict(zip(self.header, row, strict=True)))
        write_table(path, self.header, rows)


@dataclass(frozen=True)
class Numeral:
    """A number exactly as it was typed; unlike text, it may start with a minus sign."""

    typed: str

    def __str__(self) -> str:
        return self.typed


def read_points(path: Path, dim: int) -> PointTable:
    names = list("xyz"[:dim])
    (_, header), *rows = read_table(
        path, lambda cells: set(names) <= set(cells), f"columns named {', '.join(names)}"
    )
    while not header[-1]:
        header.pop()
    if len(set(header)) < len(header):
        raise InputError(f"{path}: two columns have one name; rename one")
    axes = [[name.lower() for name in header].index(name) for name in names]
    table = []
    for line, cells in rows:
        if any(cells[len(header) :]):
            raise InputError(f"{path}, line {line}: has more cells than the header; mend it")
        table.append([*map(from_text, cells), *[""] * len(header)][: len(header)])
        for axis in axes:
            if not math.isfinite(_number(cell := table[-1][axis])):
                raise InputError(f"{path}, line {line}: {header[axis]} is {cell!r}; give a number")
    return PointTable(header, table, axes)
