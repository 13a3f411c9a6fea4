"""Files that appear whole or not at all."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

STAGING = ".cohortreg-partial-"
ABANDONED_SECONDS = 3600


@contextmanager
def atomic_file(path: Path) -> Iterator[Path]:
    """A temporary name to write to, which becomes `path` if all goes well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{os.getpid()}-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def staging_folder(folder: Path) -> Iterator[Path]:
    """An empty folder inside `folder`, to prepare files in."""
    folder.mkdir(parents=True, exist_ok=True)
    for other in folder.glob(f"{STAGING}*"):
        if time.time() - other.stat().st_mtime > ABANDONED_SECONDS:  # left by a killed run
            shutil.rmtree(other, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=STAGING, dir=folder) as staging:
        yield Path(staging)


def write_text(path: Path, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")
