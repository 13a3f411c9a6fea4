"""Interpolation at arbitrary points. The only module that knows torch's normalised coordinates.

Sets of points are (d, ...) tensors: one contiguous plane for each coordinate.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.separable import as_tensor

# On a CPU, grid_sample shares out only its batch axis among threads.
BATCHES = 64


def transform_points(affine: np.ndarray, points: Tensor) -> Tensor:
    matrix = as_tensor(affine[:-1], points.device)
    return torch.addmm(matrix[:, -1:], matrix[:, :-1], points.flatten(1)).view(
        -1, *points.shape[1:]
    )


def to_world(vectors: Tensor, grid: Grid) -> Tensor:
    """(d, ...) vectors in mm along a grid's axes, as RAS."""
    return transform_points(homogeneous(grid.direction), vectors)


def along_grid(vectors: Tensor, grid: Grid) -> Tensor:
    """Undo `to_world`."""
    return transform_points(homogeneous(np.linalg.inv(grid.direction)), vectors)


def linear_ramp(affine: np.ndarray, shape: tuple[int, ...], device: torch.device | str) -> Tensor:
    """(d, *shape): `affine` applied to every voxel index."""
    matrix = as_tensor(affine[:-1], device)
    ramp = matrix[:, -1]
    for axis, size in enumerate(shape):
        steps = matrix[:, axis, None] * torch.arange(size, device=device)
        ramp = ramp[..., None] + steps.view(len(matrix), *[1] * axis, size)
    return ramp


def grid_points(grid: Grid, device: torch.device | str = "cpu") -> Tensor:
    """(d, *shape) world positions of the voxels."""
    return linear_ramp(grid.affine, grid.shape, device)


def interpolate_batches(volume: Tensor, indices: Tensor) -> Tensor:
    """(channels, *shape) at (d, batches, points) voxel indices, as (batches, channels, points).

    Linear, and continued with the edge value outside.
    """
    dim, batches, points = indices.shape
    sizes = as_tensor(volume.shape[1:], volume.device)[:, None, None]
    normalised = torch.addcmul(1 / sizes - 1, indices, 2 / sizes)
    # grid_sample takes the last axis first.
    volumes = volume.permute(0, *range(dim, 0, -1)).expand(batches, *[-1] * (dim + 1))
    where = normalised.permute(1, 2, 0).view(batches, *[1] * (dim - 1), points, dim)
    sampled = functional.grid_sample(volumes, where, padding_mode="border", align_corners=False)
    return sampled.view(batches, len(volume), points)


def interpolate(volume: Tensor, indices: Tensor) -> Tensor:
    """(channels, *shape) at (d, ...) voxel indices, as (channels, ...)."""
    flat = indices.flatten(1)
    padded = functional.pad(flat, (0, BATCHES - flat.shape[1] % BATCHES))
    sampled = interpolate_batches(volume, padded.view(len(flat), BATCHES, -1))
    joined = sampled.transpose(0, 1).flatten(1)[:, : flat.shape[1]]
    return joined.reshape(len(volume), *indices.shape[1:])


def nearest(volume: Tensor, indices: Tensor) -> Tensor:
    """The value of the nearest voxel, exactly, whatever the type."""
    rounded = (indices + 0.5).floor_().int()
    return volume[tuple(i.clamp_(0, n - 1) for i, n in zip(rounded, volume.shape, strict=True))]


def depth_inside(shape: tuple[int, ...], indices: Tensor) -> Tensor:
    """Voxels from each point to the edge of the field of view; negative outside it."""
    depth = None
    for index, size in zip(indices, shape, strict=True):
        along = (index - (size - 1) / 2).abs_().neg_().add_(size / 2)
        depth = along if depth is None else torch.minimum(depth, along, out=depth)
    assert depth is not None
    return depth


def warp(images: Tensor, fields: Tensor) -> Tensor:
    """(batch, channels, *shape) images at each voxel plus its (batch, d, *shape) shift in voxels.

    Differentiable in both, and continued with the edge value outside.
    """
    places = []
    for axis, size in enumerate(fields.shape[2:]):
        centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=fields.device)
        centres = centres.view(-1, *[1] * (fields.ndim - 3 - axis))
        places.append(torch.add(centres, fields[:, axis], alpha=2 / size))
    where = torch.stack(places[::-1], -1)
    return functional.grid_sample(images, where, padding_mode="border", align_corners=False)
