"""A volume of one slice as a 2D image, and its 2D transform as a 3D one."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.resample import AnyRaster
from cohortreg.geometry.sampling import transform_points
from cohortreg.geometry.transforms import Dense, Linear, Transform

IN_PLANE = [0, 1, 3]


@dataclass(frozen=True)
class Plane:
    """A rigid frame whose first two axes span a slice.

    Attributes:
        frame: 4×4, from the frame to the world.
    """

    frame: np.ndarray

    @classmethod
    def of(cls, grid: Grid, like: Self | None = None) -> Self:
        """The slice's plane; with `like`, the one turned and shifted least from that frame."""
        first, second = np.delete(grid.direction, grid.shape.index(1), axis=1).T
        normal = np.cross(first, second) / np.linalg.norm(np.cross(first, second))
        hint, origin = (first, grid.centre) if like is None else like.frame[:3, [0, 3]].T
        if like is not None and normal @ like.frame[:3, 2] < 0:
            normal = -normal
        across = np.cross(normal, hint if abs(normal @ hint) < 0.99 else first)
        across /= np.linalg.norm(across)
        origin = origin + normal * (normal @ (grid.centre - origin))
        return cls(homogeneous(np.stack([np.cross(across, normal), across, normal], 1), origin))

    def flat_grid(self, grid: Grid) -> Grid:
        thin = grid.shape.index(1)
        affine = np.delete(np.linalg.inv(self.frame)[IN_PLANE] @ grid.affine, thin, axis=1)
        return Grid(tuple(np.delete(grid.shape, thin)), affine)

    def flatten(self, raster: AnyRaster) -> AnyRaster:
        grid = self.flat_grid(raster.grid)
        return replace(raster, values=raster.values.reshape(grid.shape), grid=grid)


def lift(transform: Transform, grid: Grid, flat: Grid, source: Plane, target: Plane) -> Dense:
    """A 2D transform between two planes, as a warp on the one-slice `grid`."""
    linear = np.eye(4)
    linear[np.ix_(IN_PLANE, IN_PLANE)] = transform.linear
    between = target.frame @ np.linalg.inv(source.frame)
    into_world = target.frame[:, IN_PLANE] * [1, 1, 0]
    within = transform_points(into_world, transform.displacement(flat))
    vectors = Linear(between).displacement(grid) + within.view(3, *grid.shape)
    return Dense(grid, vectors, target.frame @ linear @ np.linalg.inv(source.frame))
