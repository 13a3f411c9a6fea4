"""Where a registration may be written, and how its files come into place."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

from cohortreg import layout
from cohortreg.errors import InputError


def result_files(names: Iterable[str]) -> list[str]:
    """All that a registration of these scans can write, with the record that marks it done last."""
    images = [file for name in names for file in layout.image_files(name)]
    return [*images, layout.REPORT, layout.RECORD]


def earlier_files(folder: Path) -> list[str]:
    """The files of the result that is in a folder now, by its record."""
    try:
        names = json.loads((folder / layout.RECORD).read_bytes())["moving"]
        return [file for file in result_files(names) if Path(file).name == file]
    except (OSError, ValueError, KeyError, TypeError):
        return []


def check_targets(targets: Sequence[Path], inputs: Sequence[Path], overwrite: bool) -> None:
    """Refuse to lose an input, or without `overwrite` anything else."""
    for folder in {target.parent for target in targets}:
        existing = next(
            parent for parent in (folder, *folder.absolute().parents) if parent.exists()
        )
        if not existing.is_dir():
            raise InputError(f"{existing}: is a file; name a folder for the output")
    present = [target for target in reversed(targets) if target.exists()]
    for target in present:
        if any(source.exists() and target.samefile(source) for source in inputs):
            raise InputError(f"{target}: is an input and would be lost; write to another folder")
    if present and not overwrite:
        raise InputError(f"{present[0]}: exists; write to another folder, or add --overwrite")


def check_folder(
    folder: Path, names: Iterable[str], inputs: Sequence[Path], overwrite: bool
) -> None:
    files = earlier_files(folder) + result_files(names)
    check_targets([folder / file for file in files], inputs, overwrite)


def publish(staging: Path, folder: Path, names: Iterable[str]) -> None:
    """Replace the folder's result with the staged one. No record stands while files are mixed."""
    files = result_files(names)
    for file in reversed(earlier_files(folder) + files):
        (folder / file).unlink(missing_ok=True)
    for file in files:
        if (staging / file).exists():
            (staging / file).replace(folder / file)
