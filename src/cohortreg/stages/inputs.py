"""Check one subject's inputs from their headers, then read them."""

import importlib
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from cohortreg import layout
from cohortreg.case import Case
from cohortreg.errors import InputError, raise_together
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.io.images import Source, open_image, read_labels, read_mask, read_scan, source_path
from cohortreg.io.record import Record, checksum, grid_to_record
from cohortreg.io.stored import Stored

MOST_CONTRASTS = 16
MOST_VOXELS_IN_ALL = 2**29
FEWEST_VOXELS_ACROSS = 8
MOST_VOXELS_IN_A_STACK = 2**28

Moving = Source | Sequence[Source | tuple[str, Source]] | Mapping[str, Source]


def name_moving(moving: Moving) -> dict[str, Source]:
    """Name each moving scan after its file, unless the caller has named it."""

    def with_name(number: int, given: Source | tuple[str, Source]) -> tuple[str, Source]:
        if isinstance(given, tuple):
            return str(given[0]), given[1]
        path = source_path(given)
        return layout.image_name(path.absolute()) if path else f"moving{number}", given

    if isinstance(moving, Mapping):
        moving = list(moving.items())
    listed = moving if isinstance(moving, Sequence) and not isinstance(moving, str) else [moving]
    named = [with_name(number, given) for number, given in enumerate(listed, start=1)]
    if not 1 <= len(named) < MOST_CONTRASTS:
        raise InputError(f"{len(named)} moving scans were given; give 1 to {MOST_CONTRASTS - 1}")
    owners: dict[str, int] = {}
    for number, (name, source) in enumerate(named):
        if not name or {"/", "\\", "\0"} & set(name):
            raise InputError(f"{name!r} cannot be part of a file name; choose another name")
        for file in layout.image_files(name):
            if (first := owners.setdefault(file.lower(), number)) != number:
                rivals = [source_path(s) or n for n, s in (named[first], (name, source))]
                raise InputError(
                    f"{rivals[0]} and {rivals[1]} would both be written as {file}; rename one"
                )
    return dict(named)


def is_slice(grid: Grid) -> bool:
    return grid.dim == 2 or 1 in grid.shape


def solved_grid(grid: Grid, canonical: bool = True) -> Grid:
    """As the solvers see a reference: a volume of one slice is 2D."""
    if 1 in grid.shape:
        from cohortreg.geometry.plane import Plane  # brings torch

        grid = Plane.of(grid).flat_grid(grid)
    return grid.canonical() if canonical else grid


def in_plane_spacing(grid: Grid) -> list[float]:
    """The voxel size along superior, anterior and right; a slice has only two."""
    return [float(grid.spacing[axis]) for axis in grid.nearest_axes()[::-1] if grid.shape[axis] > 1]


@dataclass(frozen=True)
class Inputs:
    """One subject's files, opened but not yet read."""

    reference: Stored
    moving: dict[str, Stored]
    annotations: dict[str, Stored]

    @property
    def scans(self) -> list[Stored]:
        return [self.reference, *self.moving.values()]

    @property
    def everything(self) -> list[Stored]:
        return [*self.scans, *self.annotations.values()]


def open_inputs(
    reference: Source, moving: Moving, labels: Source | None = None, mask: Source | None = None
) -> Inputs:
    """Read the headers, and refuse what cannot be registered, with every reason at once."""
    named = name_moving(moving)
    annotations = {k: s for k, s in {"labels": labels, "mask": mask}.items() if s is not None}
    sources = [("the reference", reference), *named.items(), *annotations.items()]
    opened, problems = [], []
    for role, source in sources:
        try:
            opened.append(open_image(source, role))
        except InputError as error:
            problems.append(str(error))
    raise_together(problems)

    first = opened[0]
    for stored in opened:
        size = "×".join(map(str, stored.grid.shape))
        if is_slice(stored.grid) != is_slice(first.grid):
            kinds = ("a volume", "one slice") if is_slice(first.grid) else ("one slice", "a volume")
            problems.append(
                f"{stored.source}: is {kinds[0]} ({size}), but the reference is {kinds[1]}; "
                "give only slices or only volumes"
            )
        elif sorted(stored.grid.shape)[-2] < FEWEST_VOXELS_ACROSS:
            problems.append(
                f"{stored.source}: is too small to register ({size}); "
                f"it needs {FEWEST_VOXELS_ACROSS} voxels along two axes"
            )
    if (voxels := sum(s.grid.size for s in opened[: len(named) + 1])) > MOST_VOXELS_IN_ALL:
        problems.append(
            f"{first.source}: with its moving scans it has {voxels:,} voxels, past the limit of "
            f"{MOST_VOXELS_IN_ALL:,}; crop them, or register fewer at once"
        )
    raise_together(problems)

    if len({stored.grid.dim for stored in opened}) > 1:  # 2D files among volumes of one slice
        opened = [stored.as_volume() for stored in opened]
    return Inputs(
        reference=opened[0],
        moving=dict(zip(named, opened[1:], strict=False)),
        annotations=dict(zip(annotations, opened[len(named) + 1 :], strict=True)),
    )


def check_working_size(inputs: Inputs, spacing: Sequence[float]) -> None:
    """Refuse a subject that would be too large on a network's voxels."""
    grid = inputs.reference.grid
    growth = math.prod(in_plane_spacing(grid)) / math.prod(spacing)
    if (voxels := round(grid.size * growth * len(inputs.scans))) > MOST_VOXELS_IN_A_STACK:
        size = "×".join(f"{step:g}" for step in spacing)
        raise InputError(
            f"{inputs.reference.source}: on the network's voxels of {size} mm its scans have "
            f"{voxels:,} in all, past the limit of {MOST_VOXELS_IN_A_STACK:,}; crop the reference"
        )


def _on_reference(annotation: LabelMap, reference: Image) -> LabelMap:
    if annotation.grid.matches(reference.grid):
        annotation = replace(annotation, grid=reference.grid)
    else:
        from cohortreg.geometry.resample import resample

        annotation = replace(resample(annotation, reference.grid), notes=annotation.notes)
    if not annotation.values.any():
        raise InputError(
            f"{annotation.source}: marks nothing inside {reference.source}; "
            "it must be drawn on the reference"
        )
    return annotation


def read_inputs(inputs: Inputs, threads: int) -> tuple[Case, Record]:
    """The case, and what the record says about its files."""

    def describe(stored: Stored) -> Record:
        path = stored.path
        origin = {"file": str(path.absolute()), "sha256": checksum(path)} if path else {}
        return origin | {"grid": grid_to_record(stored.grid)}

    readers: dict[str, Callable[[Stored], Any]] = {"labels": read_labels, "mask": read_mask}
    with ThreadPoolExecutor(max(1, threads - 1)) as pool:
        scans = [pool.submit(read_scan, stored) for stored in inputs.scans]
        marks = {kind: pool.submit(readers[kind], s) for kind, s in inputs.annotations.items()}
        descriptions = pool.map(describe, inputs.everything)
        if threads > 1:
            # Importing takes as long as reading, which mostly runs outside the interpreter.
            importlib.import_module("torch")
    reference, *moving = (scan.result() for scan in scans)
    annotations = {kind: _on_reference(mark.result(), reference) for kind, mark in marks.items()}
    record = {
        "reference": next(descriptions),
        "moving": {name: next(descriptions) for name in inputs.moving},
        **{kind: next(descriptions) for kind in annotations},
        "notes": [
            f"{raster.source}: {note}"
            for raster in (reference, *moving, *annotations.values())
            for note in raster.notes
        ],
    }
    return Case(reference, dict(zip(inputs.moving, moving, strict=True)), **annotations), record
