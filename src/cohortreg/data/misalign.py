"""Random misalignments."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from cohortreg.data.simulated import SimulatedSubject, Truth
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.inverse import invert_points
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import as_tensor
from cohortreg.geometry.transforms import Dense, Linear, Spline


def smooth_noise(grid: Grid, sigma_mm: float, rng: np.random.Generator) -> np.ndarray:
    """Blurred white noise of unit variance."""
    white = rng.standard_normal(grid.shape, dtype=np.float32)
    noise: np.ndarray = gaussian_filter(white, sigma_mm / grid.spacing, mode="wrap")
    return noise / noise.std()


def random_rigid(grid: Grid, size: float, rng: np.random.Generator) -> np.ndarray:
    """Up to `size` degrees about each axis, and `size` mm along each."""
    angles = rng.uniform(-size, size, 3) * [grid.dim == 3, grid.dim == 3, 1]
    rotation = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()[: grid.dim, : grid.dim]
    shift = rng.uniform(-size, size, grid.dim)
    return homogeneous(rotation, grid.centre - rotation @ grid.centre + shift)


def random_misalignment(
    grid: Grid, mean_mm: float, rigid: float, rng: np.random.Generator, sigma_mm: float = 20
) -> Dense:
    """A rigid motion and a smooth field. The field is no B-spline, so it favours no solver."""
    field = np.stack([smooth_noise(grid, sigma_mm, rng) for _ in range(grid.dim)])
    field *= mean_mm / np.linalg.norm(field, axis=0).mean()
    motion = Linear(random_rigid(grid, rigid, rng))
    return Dense(grid, motion.displacement(grid) + torch.from_numpy(field), motion.linear)


def random_ffd(
    grid: Grid, spacing_mm: ArrayLike, reach_mm: float, rng: np.random.Generator
) -> Spline:
    """A cubic B-spline whose control points move uniformly within ±`reach_mm` along each axis."""
    lattice = grid.covering(spacing_mm, margin=2)
    coefficients = rng.uniform(-reach_mm, reach_mm, (grid.dim, *lattice.shape))
    return Spline(lattice, as_tensor(coefficients, "cpu"), np.eye(grid.dim + 1))


def misalign_group(
    scans: Mapping[str, Image], labels: LabelMap, grid: Grid, ffds: Sequence[Spline]
) -> SimulatedSubject:
    """Aligned scans on `grid`, each through a deformation of its own, the reference too."""
    moved = dict(zip(scans, ffds, strict=True))
    points, tolerance = grid_points(grid), float(grid.spacing.min()) / 1000
    misalignments = {}
    for name, ffd in list(moved.items())[1:]:
        shown = invert_points(ffds[0], (points + ffd.displacement(grid)).flatten(1), tolerance)
        misalignments[name] = Dense(grid, shown.view_as(points) - points, np.eye(grid.dim + 1))
    drawn = {name: resample(labels, grid, moved[name]) for name in misalignments}
    return SimulatedSubject(
        {name: resample(scans[name], grid, ffd) for name, ffd in moved.items()},
        Truth(resample(labels, grid, ffds[0]), misalignments, drawn),
    )
