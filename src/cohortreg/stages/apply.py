"""Carry files through a stored registration."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from cohortreg import layout
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError
from cohortreg.io import lps
from cohortreg.io.nifti import write_nifti
from cohortreg.io.points import POINT_SUFFIXES, read_points
from cohortreg.progress import Progress
from cohortreg.stages.align import torch_threads
from cohortreg.stages.outputs import check_targets, earlier_files
from cohortreg.stages.result import Kind, Registration


def _holds_points(file: Path) -> bool:
    return file.suffix.lower() in POINT_SUFFIXES


def output_paths(files: Sequence[Path], output: Path, ending: str) -> list[Path]:
    """`output` itself if it names a file; else a file in it for each input."""
    if output.name.lower().endswith((*layout.IMAGE_SUFFIXES, *POINT_SUFFIXES)):
        allowed = (".csv", ".tsv") if _holds_points(files[0]) else (".nii.gz",)
        if len(files) > 1 or not output.name.lower().endswith(allowed):
            raise InputError(
                f"{output}: name a folder, or for one input a {' or '.join(allowed)} file"
            )
        return [output]
    names = [
        f"{file.stem}_{ending}{'.csv' if file.suffix.lower() == '.csv' else '.tsv'}"
        if _holds_points(file)
        else f"{layout.image_name(file)}_{ending}.nii.gz"
        for file in files
    ]
    name, count = Counter(name.lower() for name in names).most_common(1)[0]
    if count > 1:
        raise InputError(
            f"{count} inputs would be written as {name}; rename them, or apply each alone"
        )
    return [output / name for name in names]


def apply_files(
    result: Path,
    files: Sequence[Path],
    output: Path,
    *,
    moving: str | None,
    inverse: bool,
    kind: Kind,
    points_in_lps: bool,
    threads: int | None,
    overwrite: bool,
    progress: Progress,
) -> Iterator[tuple[Path, str]]:
    """Write each file's counterpart, and yield its path and what it was taken for."""
    registration = Registration.load(result)
    if moving is None and len(registration.names) > 1:
        names = ", ".join(registration.names)
        raise InputError(f"{result}: holds several scans; add --moving with one of {names}")
    name = registration.choose(moving)
    targets = output_paths(files, output, f"in_{name}" if inverse else "aligned")
    check_targets(targets, [*files, *(result / file for file in earlier_files(result))], overwrite)
    with torch_threads(usable_threads(threads)):
        for done, (file, target) in enumerate(zip(files, targets, strict=True)):
            progress("Applying", done, len(files))
            if _holds_points(file):
                table = read_points(file, registration.grid.dim)
                sign = lps.flip(len(table.axes)) if points_in_lps else 1
                table.write(
                    target, sign * registration.apply_points(sign * table.points, name, inverse)
                )
                yield target, f"points in {'LPS' if points_in_lps else 'RAS'} mm"
            else:
                image = registration.apply(file, name, inverse, kind)
                write_nifti(image, target)
                is_image = image.get_data_dtype().kind == "f"
                yield target, "an image, interpolated" if is_image else "labels, by nearest voxel"
    progress("Applying", len(files), len(files))
