"""Carry an image through a transform, in one interpolation."""

from typing import TypeVar

import numpy as np
import torch

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import LabelMap, Raster
from cohortreg.geometry.sampling import (
    depth_inside,
    interpolate,
    linear_ramp,
    nearest,
    transform_points,
)
from cohortreg.geometry.transforms import Linear, Transform

AnyRaster = TypeVar("AnyRaster", bound=Raster)


def resample(
    raster: AnyRaster, grid: Grid, transform: Transform | None = None, outside: float | None = 0
) -> AnyRaster:
    """`raster` at `transform(x)` for each voxel x of `grid`, and `outside` past its edges.

    If that is None, the edge's own values continue.
    """
    transform = transform or Linear(np.eye(grid.dim + 1))
    # Reversed axes are the order of files, so neither side is transposed in memory.
    source, target = raster.grid.reversed(), grid.reversed()
    values = torch.from_numpy(np.require(raster.values.T, requirements=["C", "W"]))
    to_index = source.world_to_index
    result = values.new_empty(target.shape)
    for rows, slab in target.slabs():
        indices = transform_points(homogeneous(to_index[:-1, :-1]), transform.displacement(slab))
        indices += linear_ramp(to_index @ slab.affine, slab.shape, "cpu")
        if isinstance(raster, LabelMap):
            sampled = nearest(values, indices)
        else:
            sampled = interpolate(values[None], indices)[0]
        if outside is not None:
            sampled = torch.where(depth_inside(source.shape, indices) >= 0, sampled, outside)
        result[rows] = sampled
    return type(raster)(result.numpy().T, grid, raster.source)
