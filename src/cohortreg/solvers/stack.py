"""All of a subject's scans on one grid and one intensity scale, as the networks take them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from cohortreg.case import Case
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import Image
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import transform_points
from cohortreg.geometry.separable import blur
from cohortreg.geometry.transforms import Dense, Linear
from cohortreg.solvers.scan import surveyed


@dataclass(frozen=True)
class Stack:
    """The scans after the linear stage.

    Attributes:
        images: (contrasts, *grid.shape), as multiples of each scan's typical intensity.
        counted: the voxels that every scan shows and the mask allows.
        peaks: each scan's brightest intensity but for outliers, on the same scale.
    """

    grid: Grid
    images: Tensor
    counted: Tensor
    peaks: list[float]

    def transform(self, field: Tensor, linear: np.ndarray) -> Dense:
        """The total transform of a (d, *grid.shape) shift in voxels that comes before `linear`."""
        to_mm = homogeneous((linear @ self.grid.affine)[:-1, :-1])
        vectors = transform_points(to_mm, field).add_(Linear(linear).displacement(self.grid))
        return Dense(self.grid, vectors, linear)


def intensity_scale(image: Image) -> tuple[float, float, float]:
    """A scan's zero, typical and peak intensity.

    The typical one is the median of the anatomy. Unlike the maximum it is the same with and
    without a bright lesion, so one intensity means one tissue across a cohort.
    """
    values = np.sort(surveyed(image))
    low, peak = values[len(values) // 1000], values[-1 - len(values) // 1000]
    if low == peak:  # an object so small that it is all outliers
        low, peak = values[0], values[-1]
    zero = min(low, 0)
    anatomy = values[values.searchsorted(zero + 0.1 * (peak - zero)) :]
    return float(zero), float(anatomy[len(anatomy) // 2]), float(peak)


def working_grid(reference: Image, spacing: ArrayLike) -> Grid:
    """The reference's field of view on canonical axes; its own voxels, if they are about right."""
    grid = reference.grid.canonical()
    return grid.covering(np.where(np.isclose(grid.spacing, spacing, 0.02), grid.spacing, spacing))


def smoothed(image: Image, grid: Grid) -> Image:
    """Blurred so that the grid's larger voxels do not alias it."""
    widths = np.square(image.grid.direction.T @ grid.affine[:-1, :-1]).sum(1)
    sigmas = 0.4 * np.sqrt((widths / image.grid.spacing**2 - 1).clip(0))
    if sigmas.max() < 0.2:
        return image
    values = torch.from_numpy(image.values.copy())
    # The blur is a matrix product, in which one missing voxel would spoil its whole row.
    weights = blur(values.isfinite().float(), sigmas.tolist())
    blurred = blur(values.nan_to_num_(0, 0, 0), sigmas.tolist()) / weights
    return replace(image, values=blurred.where(weights > 0.5, np.nan).numpy())


def stack_case(case: Case, linears: Sequence[np.ndarray], spacing: ArrayLike) -> Stack:
    grid = working_grid(case.reference, spacing)
    images, peaks = torch.empty(1 + len(linears), *grid.shape), []
    scans = zip(
        (case.reference, *case.moving.values()), (np.eye(grid.dim + 1), *linears), strict=True
    )
    for target, (image, linear) in zip(images, scans, strict=True):
        image = image.canonical()
        zero, typical, peak = intensity_scale(image)
        if not image.grid.matches(placed := grid.moved(linear)):
            image = resample(smoothed(image, placed), placed, outside=np.nan)
        np.divide(image.values - zero, typical - zero, out=target.numpy())
        peaks.append((peak - zero) / (typical - zero))
    counted = images.sum(0).isfinite()
    if case.mask is not None:
        counted &= torch.from_numpy(resample(case.mask, grid).values > 0)
    return Stack(grid, images.nan_to_num_(0, 0, 0), counted, peaks)
