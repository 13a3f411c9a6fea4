"""Linear operators that act on one axis at a time, as matrix products."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

# Below this width in voxels, a sampled Gaussian no longer has the variance that was asked for.
NARROWEST_GAUSSIAN = 0.58
BAND_ROWS = 32


def as_tensor(values: ArrayLike, device: torch.device | str) -> Tensor:
    """A copy as float32. The host does not wait for a GPU to take it."""
    return torch.from_numpy(np.array(values, dtype=np.float32)).to(device, non_blocking=True)


def along_axis(values: Tensor, matrix: Tensor, axis: int) -> Tensor:
    """Multiply one axis, counted from the end, by an (outputs, inputs) matrix."""
    if axis == -1:
        return values @ matrix.T
    before, after = values.shape[:axis], values.shape[axis + 1 :]
    product = matrix @ values.reshape(-1, values.shape[axis], math.prod(after))
    return product.reshape(*before, -1, *after)


def along_axis_banded(values: Tensor, matrix: np.ndarray, axis: int) -> Tensor:
    """`along_axis` for a matrix that is zero away from a band, at a cost linear in the voxels."""
    weights = as_tensor(matrix, values.device)
    if values.numel() < 2**18:
        return along_axis(values, weights, axis)
    shape = list(values.shape)
    shape[axis] = len(matrix)
    source = values.reshape(math.prod(shape[:axis]), matrix.shape[1], -1)
    result = values.new_empty(len(source), len(matrix), source.shape[2])
    for first in range(0, len(matrix), BAND_ROWS):
        rows = slice(first, first + BAND_ROWS)
        used = np.flatnonzero(matrix[rows].any(axis=0))
        columns = slice(used[0], used[-1] + 1)
        block = weights[rows, columns]
        if axis == -1:
            torch.mm(source[:, columns, 0], block.T, out=result[:, rows, 0])
        elif len(source) == 1:
            torch.mm(block, source[0, columns], out=result[0, rows])
        else:
            result[:, rows] = block @ source[:, columns]
    return result.view(shape)


def along_axes(values: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Multiply the last axes, each by its (outputs, inputs) matrix."""
    axes = range(-len(matrices), 0)
    growing = math.prod(matrix.shape[0] / matrix.shape[1] for matrix in matrices) > 1
    # The first axis is one large product, the most efficient kind, so it gets the largest array.
    for axis in reversed(axes) if growing else axes:
        values = along_axis(values, matrices[axis], axis)
    return values


@lru_cache(maxsize=64)
def block_means(shape: tuple[int, ...], run: int, device: torch.device) -> list[Tensor]:
    """For each axis, the matrix that averages each `run` voxels."""
    return [as_tensor(np.eye(n // run).repeat(run, axis=1) / run, device) for n in shape]


def gaussian_matrix(inputs: int, sigma: float, outputs: int | None = None) -> np.ndarray:
    """Blur by `sigma` input voxels, and resample the same extent to `outputs` voxels."""
    outputs = outputs or inputs
    offsets = ((np.arange(outputs) + 0.5) * inputs / outputs - 0.5)[:, None] - np.arange(inputs)
    if outputs == inputs and sigma < NARROWEST_GAUSSIAN:
        weights = (offsets == 0) * (1 - sigma**2) + (np.abs(offsets) == 1) * sigma**2 / 2
    else:
        distance = np.abs(offsets) / max(sigma, NARROWEST_GAUSSIAN)
        weights = np.exp(-0.5 * distance.clip(max=5) ** 2) * (distance < 4)
    return weights / weights.sum(axis=1, keepdims=True)


def blur(values: Tensor, sigmas: Sequence[float], shape: Sequence[int] | None = None) -> Tensor:
    """Gaussian blur of the last axes, by widths in voxels; `shape` shrinks them as well."""
    sizes = values.shape[-len(sigmas) :]
    for axis, sigma, inputs, outputs in zip(
        range(-len(sigmas), 0), sigmas, sizes, shape or sizes, strict=True
    ):
        if sigma > 0.05 or outputs != inputs:
            values = along_axis_banded(values, gaussian_matrix(inputs, sigma, outputs), axis)
    return values


def central_differences(values: Tensor, out: Tensor) -> Tensor:
    """Write twice the slope per voxel along each axis of `values` into `out[axis]`.

    Across the outermost voxels it is zero, since interpolation is flat past them: any other slope
    there would push a solver outward for ever.
    """
    for axis in range(values.ndim):
        source, target = values.movedim(axis, 0), out[axis].movedim(axis, 0)
        torch.sub(source[2:], source[:-2], out=target[1:-1])
        target[0] = target[-1] = 0
    return out
