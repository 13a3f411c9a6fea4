"""`registration.json`: what was registered, how, and how well."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from cohortreg import layout
from cohortreg.errors import InputError, first_line
from cohortreg.geometry.grid import Grid

FORMAT = 1
Record = dict[str, Any]


def checksum(path: Path) -> str:
    """SHA-256 of a file; of a folder, that of its files' checksums."""
    if path.is_dir():
        parts = [checksum(file) for file in sorted(path.iterdir()) if file.is_file()]
        return hashlib.sha256("".join(parts).encode()).hexdigest()
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def grid_to_record(grid: Grid) -> Record:
    record: Record = {"shape": list(grid.shape), "affine": grid.affine.tolist()}
    if grid.slice_affine is not None:
        record["slice_affine"] = grid.slice_affine.tolist()
    return record


def grid_from_record(record: Record) -> Grid:
    slice_affine = np.array(record["slice_affine"]) if "slice_affine" in record else None
    return Grid(tuple(record["shape"]), np.array(record["affine"]), slice_affine)


def read_record(folder: Path) -> Record:
    path = folder / layout.RECORD
    if not path.is_file():
        raise InputError(f"{folder}: has no {layout.RECORD}; name a folder that register wrote")
    try:
        record: Record = json.loads(path.read_bytes())
        version = record["format"]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path}: is damaged ({first_line(error)}); register again") from None
    if version != FORMAT:
        raise InputError(
            f"{path}: has format {version}, and this reads {FORMAT}; upgrade cohortreg"
        )
    return record
