"""An image as the solvers use it: normalised, on the device, at any blur."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid, map_points
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.sampling import nearest, transform_points
from cohortreg.geometry.separable import NARROWEST_GAUSSIAN, blur

# Normalised intensity above which a voxel is anatomy, not air.
FOREGROUND = 0.06
SURVEY_VOXELS = 100_000
# Resampling leaves air full of denormal numbers, which many processors multiply very slowly.
AIR = 2.0**-30


@dataclass(frozen=True)
class Layer:
    """A scan at one resolution.

    Attributes:
        valid: 0 where data is missing or masked out; None if it never is.
        variance: mm² along each axis, of all the blur so far, the voxel's own width included.
    """

    values: Tensor
    valid: Tensor | None
    grid: Grid
    variance: np.ndarray

    def blurred(self, sigmas: np.ndarray, grid: Grid | None = None) -> "Layer":
        """Blurred further, by widths in its own voxels, and shrunk to `grid`."""
        grid = grid or self.grid
        return Layer(
            blur(self.values, sigmas.tolist(), grid.shape),
            None if self.valid is None else blur(self.valid, sigmas.tolist(), grid.shape),
            grid,
            self.variance + (sigmas * self.grid.spacing) ** 2,
        )


def survey(grid: Grid) -> tuple[slice, ...]:
    """Strides that visit about `SURVEY_VOXELS` voxels, evenly in space."""
    spacing = (grid.extent.prod() / SURVEY_VOXELS) ** (1 / grid.dim)
    return tuple(slice(None, None, max(1, int(spacing / step))) for step in grid.spacing)


def surveyed(image: Image) -> np.ndarray:
    """Finite values from all over; every one of them, if a survey finds no two that differ."""
    visited = image.values[survey(image.grid)]
    visited = visited[np.isfinite(visited)]
    return visited if len(visited) and np.ptp(visited) else image.values[np.isfinite(image.values)]


def intensity_window(values: np.ndarray) -> tuple[float, float]:
    """The intensities that become 0 and 1; the first is the background's end of the range."""
    low, median, high = np.percentile(values, [0.2, 50, 99.8])
    if low == high:  # an object so small that it is all outliers
        low, high = values.min(), values.max()
    if median - low > 2 * (high - median):
        low, high = high, low
    return float(low), float(low + 1.2 * (high - low))


class Scan:
    """One contrast. Blurred versions are kept, so that coarser ones are made from them."""

    def __init__(
        self, image: Image, device: torch.device, window: tuple[float, float] | None = None
    ) -> None:
        """With another scan's `window`, intensities keep their relation and are not clipped."""
        image = image.canonical()
        self.grid, self.device = image.grid, device
        zero, one = self.window = window or intensity_window(surveyed(image))
        values = torch.from_numpy(np.subtract(image.values, zero, order="C")).to(device)
        valid = None
        if not values.sum().isfinite():
            valid = values.isfinite().float()
            values.nan_to_num_(0, 0, 0)
        values.div_(one - zero)
        if window is None:
            values.clamp_(AIR, 1)
        self._layers = [Layer(values, valid, self.grid, self.grid.spacing**2 / 12)]
        self._anatomy: Grid | None = None

    def masked(self, mask: LabelMap) -> "Scan":
        """This scan with only the voxels of a mask on its own grid."""
        inside = torch.from_numpy(np.not_equal(mask.canonical().values, 0, order="C"))
        full = self._layers[0]
        valid = inside.to(self.device, torch.float32) * (1 if full.valid is None else full.valid)
        other = copy.copy(self)
        other._layers = [Layer(full.values, valid, full.grid, full.variance)]
        other._anatomy = None
        return other

    def anatomy(self) -> Grid:
        """The box of voxels that holds the anatomy, with a small margin."""
        self._anatomy = self._anatomy or self._find_anatomy()
        return self._anatomy

    def _find_anatomy(self) -> Grid:
        full, strides = self._layers[0], survey(self.grid)
        step = np.array([stride.step for stride in strides])
        found = full.values[strides] > FOREGROUND
        if full.valid is not None:
            found &= full.valid[strides] > 0
        if not found.any():
            step[:], found = 1, (full.values if full.valid is None else full.valid) > AIR
        indices = found.nonzero().cpu().numpy() * step
        first, last = indices.min(0), indices.max(0)
        margin = step + 0.02 * (last - first)
        return box(self.grid, first - margin, last + margin)

    def blurred(self, variance: np.ndarray, spacing: float) -> Layer:
        """With this much blur (mm² an axis) in all, on voxels about as large as `spacing`."""
        # Whole factors, so that levels of nearly one spacing share a shrunken layer.
        shape = np.ceil(self.grid.shape / np.round(spacing / self.grid.spacing).clip(1))
        larger = [layer for layer in self._layers if all(layer.grid.shape >= shape)]
        layer = min(larger, key=lambda layer: layer.grid.size)
        if any(shrink := layer.grid.shape > shape):
            against_aliasing = (0.45 * np.array(layer.grid.shape) / shape).clip(NARROWEST_GAUSSIAN)
            layer = layer.blurred(shrink * against_aliasing, self.grid.resized(shape))
            self._layers.append(layer)
        return layer.blurred(np.sqrt((variance - layer.variance).clip(0)) / layer.grid.spacing)


class Structures:
    """A reference's labels, on the device."""

    def __init__(self, labels: LabelMap, device: torch.device) -> None:
        self._grid, self._labels = labels.grid, torch.from_numpy(labels.values.copy()).to(device)
        self._ids = torch.from_numpy(labels.structures()).to(device)

    def at(self, points: Tensor) -> Tensor:
        """(structures, ...) memberships of (d, ...) points."""
        found = nearest(self._labels, transform_points(self._grid.world_to_index, points))
        return (found == self._ids.view(-1, *[1] * found.ndim)).float()


def box(grid: Grid, first: np.ndarray, last: np.ndarray) -> Grid:
    """The voxels of `grid` between two corners, given as indices; at least one voxel."""
    end = np.array(grid.shape) - 1
    first = np.floor(first + 1e-3).clip(0, end)
    return grid.subgrid(first, 1, np.ceil(last - 1e-3).clip(first, end) - first + 1)


def shared_region(region: Grid, moving: Sequence[Scan], linears: Sequence[np.ndarray]) -> Grid:
    """The part of the reference's `region` that some moving scan covers."""
    corners = np.concatenate(
        [
            map_points(region.world_to_index @ np.linalg.inv(linear), scan.grid.corners)
            for scan, linear in zip(moving, linears, strict=True)
        ]
    )
    return box(region, corners.min(0) - 2, corners.max(0) + 2)
