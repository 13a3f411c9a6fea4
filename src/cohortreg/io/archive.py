"""Learned files: NumPy archives with a JSON description. Loading one never runs code."""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from cohortreg.errors import InputError
from cohortreg.io.atomic import atomic_file

FORMAT = 1
DESCRIPTION = "description"

Loaded = TypeVar("Loaded")


def remembered(load: Callable[..., Loaded]) -> Callable[..., Loaded]:
    """Keep what `load(path, ...)` gave for the next subject, unless the file has changed."""
    cached = lru_cache(maxsize=2)(lambda _modified, *arguments: load(*arguments))
    return lambda path, *others: cached(path.stat().st_mtime_ns, path.absolute(), *others)


def write_archive(
    path: Path, kind: str, description: Mapping[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    text = json.dumps({"kind": kind, "format": FORMAT, **description}, allow_nan=False)
    content: dict[str, Any] = {DESCRIPTION: np.bytes_(text.encode()), **arrays}
    with atomic_file(path) as partial, partial.open("wb") as file:
        np.savez(file, **content)


@contextmanager
def open_archive(
    path: Path, kind: str
) -> Iterator[tuple[dict[str, Any], Mapping[str, np.ndarray]]]:
    """The description, and arrays that are read as they are asked for."""
    if not path.is_file():
        raise InputError(f"{path}: no such file; check the path")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
            description = json.loads(arrays[DESCRIPTION].item())
            if (found := description.pop("kind")) != kind:
                raise InputError(f"{path}: is a file of the kind {found!r}, not {kind!r}")
            if (version := description.pop("format")) != FORMAT:
                raise InputError(
                    f"{path}: has format {version}, and this reads {FORMAT}; upgrade cohortreg"
                )
            yield description, arrays
    except (zipfile.BadZipFile, KeyError, ValueError, EOFError):
        raise InputError(f"{path}: is damaged, or is no {kind} that cohortreg wrote") from None
