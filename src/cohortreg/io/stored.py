"""An image file as its header describes it, before any voxel is read."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from cohortreg.errors import InputError, first_line
from cohortreg.geometry.grid import Grid, homogeneous

MOST_VOXELS = 2**28
# Cosine of the angle between two voxel axes. Headers round to about 1e-4.
REAL_SHEAR = 1e-3


@dataclass(frozen=True)
class Stored:
    """A grid, and the means to read its voxels.

    Attributes:
        read: the voxels as the file holds them, x first, with any colour axis last.
        path: None for an image that was given in memory.
    """

    source: str
    grid: Grid
    read: Callable[[], np.ndarray]
    notes: tuple[str, ...] = ()
    path: Path | None = None

    def as_volume(self) -> Self:
        """A 2D file as a volume of one slice; a volume as it is."""
        return replace(self, grid=Grid((*self.grid.shape, 1)[:3], volume_affine(self.grid)))


@contextmanager
def reading(source: str) -> Iterator[None]:
    """Name the file in whatever a reader raises; each library has its own kinds of error."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        cause = first_line(error) if "ITK" not in str(error) else str(error).split(": ")[-1]
        raise InputError(
            f"{source}: cannot be read ({' '.join(cause.split())}); "
            "it is damaged or not an image, so copy or convert it again"
        ) from error


def place(source: str, shape: tuple[int, ...], affine: np.ndarray) -> tuple[Grid, tuple[str, ...]]:
    """The grid of a file with this shape and 4×4 affine, and what to tell the user about it."""
    size = "×".join(map(str, shape))
    if math.prod(shape[3:]) > 1:
        raise InputError(
            f"{source}: is a series ({size}), not one volume; pick one first, for example with "
            "nibabel.load(FILE).slicer[..., 0].to_filename(NEW)"
        )
    if math.prod(shape) > MOST_VOXELS:
        raise InputError(
            f"{source}: its header says {size} voxels, past the limit of {MOST_VOXELS:,}; "
            "crop it, or convert it again if the header is wrong"
        )
    if sum(n > 1 for n in shape) < 2 or min(shape) < 1:
        raise InputError(f"{source}: has {size} voxels, which is no 2D or 3D image")
    shape = shape[:3]
    axes = affine[:3, : len(shape)]
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(axes, rtol=1e-6) < len(shape):
        raise InputError(f"{source}: its header gives the voxels no size or direction; mend it")
    spacing = np.linalg.norm(axes, axis=0)
    direction = axes / spacing
    notes: tuple[str, ...] = ()
    if np.abs(direction.T @ direction - np.eye(len(shape))).max() > REAL_SHEAR:
        notes = ("its axes are sheared; the shear is honoured, but ITK tools cannot represent it",)
    if len(shape) == 3:
        return Grid(shape, affine), notes

    affine = affine.copy()
    if np.linalg.matrix_rank(affine[:3, :3], rtol=1e-6) < 3:
        affine[:3, 2] = np.cross(*direction.T)
    if abs(np.linalg.det(direction[:2])) < 0.5:  # far from axial: x and y alone cannot place it
        return Grid((*shape, 1), affine), notes
    in_plane = direction[:2] / np.linalg.norm(direction[:2], axis=0)
    return Grid(shape, homogeneous(in_plane * spacing, affine[:2, 3]), affine), notes


def volume_affine(grid: Grid) -> np.ndarray:
    """The 4×4 affine that a header gives this grid."""
    if grid.dim == 3:
        return grid.affine
    if grid.slice_affine is not None:
        return grid.slice_affine
    affine = np.eye(4)
    affine[:2, [0, 1, 3]] = grid.affine[:2]
    return affine
