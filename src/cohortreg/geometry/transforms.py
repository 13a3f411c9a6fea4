"""Transforms. Each maps reference points to moving points, in RAS mm."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry import bspline
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.sampling import grid_points, interpolate, linear_ramp, transform_points
from cohortreg.geometry.separable import as_tensor


class Transform(ABC):
    """A map between spaces, held on the CPU.

    Attributes:
        linear: (d+1, d+1), the rigid or affine part.
    """

    linear: np.ndarray

    @abstractmethod
    def __call__(self, points: Tensor) -> Tensor:
        """Map (d, ...) points."""

    def displacement(self, grid: Grid) -> Tensor:
        """(d, *shape): how far each voxel of the grid moves."""
        field = torch.empty(grid.dim, *grid.shape, device="cpu")
        for rows, slab in grid.slabs():
            field[:, rows] = self._slab_displacement(slab)
        return field

    def deformation(self, grid: Grid) -> Tensor:
        """(d, *shape): the u in `x -> linear(x + u)`, which the linear part does not explain."""
        remainder = self.displacement(grid) - self._linear_displacement(grid)
        return transform_points(homogeneous(np.linalg.inv(self.linear[:-1, :-1])), remainder)

    def _slab_displacement(self, grid: Grid) -> Tensor:
        points = grid_points(grid)
        return self(points) - points

    def _linear_displacement(self, grid: Grid) -> Tensor:
        return linear_ramp(self.linear @ grid.affine - grid.affine, grid.shape, "cpu")


@dataclass(frozen=True, eq=False)
class Linear(Transform):
    linear: np.ndarray

    def __call__(self, points: Tensor) -> Tensor:
        return transform_points(self.linear, points)

    def _slab_displacement(self, grid: Grid) -> Tensor:
        return self._linear_displacement(grid)


@dataclass(frozen=True, eq=False)
class Spline(Transform):
    """`x -> linear(x + u(x))`, where u is a cubic B-spline.

    Attributes:
        coefficients: (d, *lattice.shape), in RAS mm.
    """

    lattice: Grid
    coefficients: Tensor
    linear: np.ndarray

    def __call__(self, points: Tensor) -> Tensor:
        indices = transform_points(self.lattice.world_to_index, points)
        shift = bspline.evaluate_at(self.coefficients, indices)
        return transform_points(self.linear, points + shift)

    def _slab_displacement(self, grid: Grid) -> Tensor:
        order = bspline.parallel_axes(self.lattice, grid)
        if order is None:
            return super()._slab_displacement(grid)
        turned = transform_points(homogeneous(self.linear[:-1, :-1]), self.coefficients)
        turned = turned.permute(0, *(axis + 1 for axis in order))
        field = bspline.evaluate_on_grid(turned, self.lattice.permuted(order), grid)
        return field.add_(self._linear_displacement(grid))


@dataclass(frozen=True, eq=False)
class Dense(Transform):
    """A total displacement for each voxel, as a warp file holds it.

    Past its grid it continues as `linear` does, so that a point there is not left behind.

    Attributes:
        vectors: (d, *grid.shape), in RAS mm.
    """

    grid: Grid
    vectors: Tensor
    linear: np.ndarray

    def __call__(self, points: Tensor) -> Tensor:
        indices = transform_points(self.grid.world_to_index, points)
        last = as_tensor(self.grid.shape, "cpu").view(-1, *[1] * (points.ndim - 1)) - 1
        beyond = indices - torch.minimum(indices.clamp(min=0), last)
        slope = (self.linear @ self.grid.affine - self.grid.affine)[:-1, :-1]
        continued = transform_points(homogeneous(slope), beyond)
        return points + interpolate(self.vectors, indices) + continued

    def _slab_displacement(self, grid: Grid) -> Tensor:
        backward = self.vectors.permute(0, *range(grid.dim, 0, -1))
        for own, vectors in ((self.grid, self.vectors), (self.grid.reversed(), backward)):
            if voxels := own.block(grid):
                return vectors[:, *voxels]
        return super()._slab_displacement(grid)
