"""Random misalignments."""

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from scipy.spatial.transform import Rotation

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.transforms import Dense, Linear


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
