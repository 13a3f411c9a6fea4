"""The sheet: one row for each subject, one column for each contrast."""

import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohortreg import layout
from cohortreg.errors import InputError, raise_together
from cohortreg.io.tables import from_text, read_table, write_table

ID_COLUMNS = ("subject", "subject_id", "subject id", "participant_id")
ANNOTATIONS = ("labels", "mask")
RESERVED = (*ANNOTATIONS, "split", "warp")
BLANKS = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")
MOST_SUBJECTS = 100_000


@dataclass(frozen=True)
class Subject:
    """One row.

    Attributes:
        files: by column, for the contrasts and annotations that this subject has.
        split: its cell in that column, as typed; only training reads it.
        warp: a field to learn a deformation prior from; nothing else needs it to exist.
    """

    id: str
    files: dict[str, Path]
    split: str = ""
    warp: Path | None = None

    @property
    def folder(self) -> str:
        return layout.safe_name(self.id)

    def sources(self, contrasts: list[str]) -> dict[str, Any]:
        """Its files as `register` takes them, for contrasts that start with the reference."""
        files, (reference, *others) = self.files, contrasts
        moving = {layout.safe_name(name): files[name] for name in others if name in files}
        annotations = {kind: files[kind] for kind in ANNOTATIONS if kind in files}
        return {"reference": files[reference], "moving": moving, **annotations}


@dataclass(frozen=True)
class Sheet:
    contrasts: list[str]
    subjects: list[Subject]

    def reference_first(self, reference: str | None, source: str) -> list[str]:
        """The contrasts, led by the one that `source` names, or else by the first."""
        wanted = (reference or self.contrasts[0]).lower()
        if wanted not in map(str.lower, self.contrasts):
            raise InputError(
                f"{source}: reference is {reference!r}, but the sheet's contrasts are "
                + ", ".join(self.contrasts)
            )
        return sorted(self.contrasts, key=lambda name: name.lower() != wanted)


def _locate(cell: str, sheet: Path) -> Path:
    # Joined as text: resolving links would lose the name, and so the format, of an annexed file.
    typed = os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111  (never raises)
    return sheet.parent / typed


def _names_image(cell: str, sheet: Path) -> bool:
    if cell.lower().endswith(layout.IMAGE_SUFFIXES):
        return True
    return cell.lower() not in (*BLANKS, ".") and os.path.isdir(_locate(cell, sheet))  # noqa: PTH112


def read_sheet(path: Path, warps_suffice: bool = False) -> Sheet:
    """Read a sheet and report all that is wrong with it at once.

    A column that names no image in any row, such as age, is not a contrast.
    """
    (_, header), *rows = read_table(
        path,
        lambda cells: sum(map(bool, cells)) > 1 and any(cell in ID_COLUMNS for cell in cells),
        "a column named subject, and one for each contrast",
    )
    if not rows:
        raise InputError(f"{path}: lists no subject; add a row for each")
    if len(rows) > MOST_SUBJECTS:
        raise InputError(f"{path}: is past the limit of {MOST_SUBJECTS:,} subjects; split it")
    width = max(len(header), *(len(cells) for _, cells in rows))
    header = [from_text(name) for name in header] + [""] * (width - len(header))
    header = [name.lower() if name.lower() in (*ID_COLUMNS, *RESERVED) else name for name in header]
    table = [[*map(from_text, cells), *[""] * (width - len(cells))] for _, cells in rows]
    key = next(header.index(name) for name in ID_COLUMNS if name in header)
    contrasts = [
        column
        for column, name in enumerate(header)
        if column != key and name not in RESERVED
        if any(_names_image(cells[column], path) for cells in table)
    ]
    used = contrasts + [column for column, name in enumerate(header) if name in ANNOTATIONS]

    problems = [f"{path}: column {c + 1} has no name; give it one" for c in used if not header[c]]
    problems += [
        f"{path}: {count} columns are named {name}; rename all but one"
        for name, count in Counter(header[column].lower() for column in used).items()
        if count > 1
    ]
    if len(contrasts) < 2 and not (warps_suffice and "warp" in header):
        found = ", ".join(header[column] for column in contrasts) or "none"
        problems.append(f"{path}: needs two or more columns of image files, and has {found}")
    subjects = []
    first_lines: dict[str, int] = {}
    for (line, _), cells in zip(rows, table, strict=True):
        files = {header[c]: _locate(cells[c], path) for c in used if cells[c].lower() not in BLANKS}
        filled = {
            n: cell for n, cell in zip(header, cells, strict=True) if cell.lower() not in BLANKS
        }
        if not cells[key] and not files and not _names_image(filled.get("warp", ""), path):
            continue  # a remark, or a row of units
        warp = _locate(filled["warp"], path) if "warp" in filled else None
        subject = Subject(cells[key], files, filled.get("split", ""), warp)
        where = f"{path}, line {line}"
        # Folders that differ only in case are one folder on macOS.
        earlier = first_lines.setdefault(subject.folder.lower(), line)
        if not subject.id:
            problems.append(f"{where}: has no subject id; add one")
        elif earlier != line:
            problems.append(f"{where}: subject {subject.id} is on line {earlier} too; rename one")
        problems += [
            f"{where}: {column} file {file} does not exist; mend the path, or empty the cell"
            for column, file in files.items()
            if not os.path.exists(file)  # noqa: PTH110  (never raises)
        ]
        subjects.append(subject)
    raise_together(problems)
    return Sheet([header[column] for column in contrasts], subjects)


def write_sheet(path: Path, sheet: Sheet) -> None:
    """Files beside or under the sheet are named relative to it, so that both can move together."""
    home = path.parent.resolve()

    def shown(file: Path) -> str:
        file = file.parent.resolve() / file.name
        return str(file.relative_to(home) if file.is_relative_to(home) else file)

    extras = [name for name in ANNOTATIONS if any(name in s.files for s in sheet.subjects)]
    extras += [name for name in ("split", "warp") if any(getattr(s, name) for s in sheet.subjects)]
    rows = [
        {"subject": s.id, "split": s.split, "warp": s.warp and shown(s.warp)}
        | {c: shown(f) for c, f in s.files.items()}
        for s in sheet.subjects
    ]
    write_table(path, ["subject", *sheet.contrasts, *extras], rows)
