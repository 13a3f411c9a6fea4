"""Local change of volume."""

import numpy as np
from torch import Tensor

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.sampling import transform_points


def determinant(columns: list[Tensor]) -> Tensor:
    """Determinants of many 2×2 or 3×3 matrices, given as d columns of shape (d, ...)."""
    if len(columns) == 2:
        a, b = columns
        return a[0] * b[1] - a[1] * b[0]
    a, b, c = columns
    return (
        a[0] * (b[1] * c[2] - b[2] * c[1])
        + a[1] * (b[2] * c[0] - b[0] * c[2])
        + a[2] * (b[0] * c[1] - b[1] * c[0])
    )


def jacobian(displacement: Tensor, grid: Grid) -> Tensor:
    """Volume ratio of each cell between voxels; at or below zero, space is folded.

    One-sided differences also see a fold that is one voxel wide. The result is one shorter than
    the field along each axis that has more than one voxel.
    """
    steps = transform_points(homogeneous(np.linalg.inv(grid.affine[:-1, :-1])), displacement)
    cells = [slice(None), *(slice(0, max(n - 1, 1)) for n in steps.shape[1:])]
    columns = []
    for axis, size in enumerate(steps.shape[1:]):
        ahead = [*cells]
        ahead[axis + 1] = slice(min(1, size - 1), None)
        column = steps[tuple(ahead)] - steps[tuple(cells)]
        column[axis] += 1
        columns.append(column)
    return determinant(columns)
