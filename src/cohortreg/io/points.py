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
    """(n, d) points, with the columns around them."""

    header: list[str]
    rows: list[list[str]]
    axes: list[int]
    points: np.ndarray

    def write(self, path: Path, points: np.ndarray) -> None:
        """The same table, with other positions."""
        moved = dict(zip(self.axes, points.round(4).T.tolist(), strict=True))
        columns = [
            moved.get(n) or [Numeral(c) if math.isfinite(_number(c)) else c for c in cells]
            for n, cells in enumerate(zip(*self.rows, strict=True))
        ]
        rows = (dict(zip(self.header, row, strict=True)) for row in zip(*columns, strict=True))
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
    points = np.transpose([[_number(cells[axis]) for cells in table] for axis in axes])
    for row, column in np.argwhere(~np.isfinite(points))[:1]:
        name, cell = header[axes[column]], table[row][axes[column]]
        raise InputError(f"{path}, line {rows[row][0]}: {name} is {cell!r}; give a number")
    return PointTable(header, table, axes, points)
