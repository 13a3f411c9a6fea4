"""A regular grid of voxels, placed in the world."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


def homogeneous(matrix: ArrayLike, offset: ArrayLike = 0.0) -> np.ndarray:
    """The (d+1, d+1) form of `x -> matrix @ x + offset`."""
    result = np.eye(len(np.asarray(matrix)) + 1)
    result[:-1, :-1], result[:-1, -1] = matrix, offset
    return result


def map_points(affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply a homogeneous matrix to (..., d) points."""
    return np.asarray(points) @ affine[:-1, :-1].T + affine[:-1, -1]


@dataclass(frozen=True, eq=False)
class Grid:
    """An immutable 2D or 3D grid.

    Attributes:
        affine: (d+1, d+1), from voxel indices to RAS mm.
        slice_affine: for a 2D file, its 4×4 header, so that outputs land where the file did.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    slice_affine: np.ndarray | None = None

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        if self.dim not in (2, 3) or affine.shape != (self.dim + 1,) * 2:
            raise ValueError(f"no grid has shape {self.shape} and an affine of {affine.shape}")
        affine.setflags(write=False)
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))

    @property
    def dim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def spacing(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:-1, :-1], axis=0)

    @property
    def direction(self) -> np.ndarray:
        """Each voxel axis as a unit column."""
        return self.affine[:-1, :-1] / self.spacing

    @property
    def extent(self) -> np.ndarray:
        """The field of view along each axis, from edge to edge."""
        return self.spacing * self.shape

    @property
    def mean_extent(self) -> float:
        """One length for the field of view, in mm: about 180 around a head."""
        return float(self.extent.prod() ** (1 / self.dim))

    @property
    def centre(self) -> np.ndarray:
        return map_points(self.affine, (np.array(self.shape) - 1) / 2)

    @property
    def world_to_index(self) -> np.ndarray:
        return np.linalg.inv(self.affine)

    @property
    def corners(self) -> np.ndarray:
        """(2^d, d) centres of the corner voxels."""
        return map_points(self.affine, list(itertools.product(*((0, n - 1) for n in self.shape))))

    def subgrid(self, start: ArrayLike, step: ArrayLike, shape: ArrayLike) -> Self:
        """A grid on the same axes. `start` and `step` are in voxels, and may be fractions."""
        ones = np.ones(self.dim)
        placement = homogeneous(np.diag(ones * np.asarray(step)), start)
        return type(self)(tuple(ones * np.asarray(shape)), self.affine @ placement)

    def centred(self, spacing: ArrayLike, shape: ArrayLike) -> Self:
        """A grid with the same axes and centre."""
        step = np.asarray(spacing) / self.spacing
        start = (np.array(self.shape) - 1 - step * (np.asarray(shape) - 1)) / 2
        return self.subgrid(start, step, shape)

    def covering(self, spacing: ArrayLike, margin: int = 0) -> Self:
        """A grid of this spacing over at least the field of view, plus `margin` nodes a side."""
        return self.centred(spacing, np.ceil(self.extent / spacing - 1e-3).clip(1) + 2 * margin)

    def resized(self, shape: ArrayLike) -> Self:
        """The same field of view, cut into another number of voxels."""
        return self.centred(self.extent / shape, shape)

    def moved(self, matrix: np.ndarray) -> Self:
        return type(self)(self.shape, matrix @ self.affine)

    def permuted(self, order: Sequence[int]) -> Self:
        return type(self)(tuple(self.shape[a] for a in order), self.affine[:, [*order, self.dim]])

    def reversed(self) -> Self:
        """Axes in the opposite order: a C-ordered array on it is laid out as NIfTI stores it."""
        return self.permuted(range(self.dim)[::-1])

    def nearest_axes(self) -> tuple[int, ...]:
        """The voxel axis that runs closest to each world axis."""
        closeness = np.abs(self.direction)
        return max(
            itertools.permutations(range(self.dim)),
            key=lambda order: closeness[range(self.dim), order].sum(),
        )

    def backward(self) -> np.ndarray:
        """Which axes, once in canonical order, run against superior, anterior and right."""
        return np.diag(self.permuted(self.nearest_axes()[::-1]).direction[::-1]) < 0

    def canonical(self) -> Self:
        """The same voxels, on axes that run to superior, anterior and right."""
        grid, backward = self.permuted(self.nearest_axes()[::-1]), self.backward()
        last = np.array(grid.shape) - 1
        return grid.subgrid(backward * last, np.where(backward, -1, 1), grid.shape)

    def matches(self, other: Self) -> bool:
        """Whether both place every voxel alike, but for the rounding in file headers."""
        return self.shape == other.shape and bool(
            np.abs(self.corners - other.corners).max() < 0.01 * self.spacing.min()
        )

    def block(self, other: Self) -> list[slice] | None:
        """Which of these voxels the other grid consists of, if it does."""
        first = map_points(self.world_to_index, other.affine[:-1, -1]).round().astype(int)
        inside = all(first >= 0) and all(first + other.shape <= self.shape)
        if inside and other.matches(self.subgrid(first, 1, other.shape)):
            return [slice(start, start + n) for start, n in zip(first, other.shape, strict=True)]
        return None

    def slabs(self, voxels: int = 2**20) -> list[tuple[slice, Self]]:
        """Pieces along the first axis, to bound the memory of work done voxel by voxel."""
        rows = max(1, voxels * self.shape[0] // self.size)
        pieces = []
        for first in range(0, self.shape[0], rows):
            shape = (min(rows, self.shape[0] - first), *self.shape[1:])
            start = first * np.eye(self.dim)[0]
            pieces.append((slice(first, first + rows), self.subgrid(start, 1, shape)))
        return pieces
