"""The synthetic experiment of Glocker et al. 2009 (4.1): a bone under nine clusters of motion.

The paper gives the sizes, but not the law of the displacements. Ours is frozen: it gives about
the paper's boundary distance before registration. A pixel is 1 mm.
"""

from functools import cache

import numpy as np
from scipy.special import expit

from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import as_tensor
from cohortreg.geometry.transforms import Spline

GRID = Grid((128, 96), np.eye(3))
SPACING = 8
LATTICE = GRID.centred(SPACING, (17, 13))
MOVING_CLUSTERS = 8
# In pixels: each cluster's mean displacement, the draw that its points share, and each one's own.
MEAN, SHARED, JITTER = 3.0, 2.0, 0.3
EDGE = 0.4
# Corrupted images have blocks of these sides, each of one random intensity, over this share.
BLOCK_SIDES, CORRUPTED_SHARE = (6, 20), 0.13


@cache
def true_clusters() -> np.ndarray:
    """For each control point: eight blocks over the bone, and a rim, numbered 8, that is still."""
    clusters = np.full(LATTICE.shape, MOVING_CLUSTERS)
    clusters[2:-2, 2:-2] = 2 * (np.arange(13) * 4 // 13)[:, None] + np.arange(9) * 2 // 9
    return clusters


def outline(points: np.ndarray) -> np.ndarray:
    """About the signed distance of (2, ...) points from the bone: a shaft, and two knobs an end."""
    x, y = (np.abs(along - centre) for along, centre in zip(points, GRID.centre, strict=True))
    shaft, knobs = np.hypot((x - 30).clip(0), y) - 11, np.hypot(x - 30, y - 12) - 13
    return -2 * np.logaddexp(-shaft / 2, -knobs / 2)


def picture(points: np.ndarray) -> np.ndarray:
    return np.asarray(expit(-outline(points) / EDGE), np.float32)


def source() -> Image:
    return Image(picture(grid_points(GRID).numpy()), GRID)


def random_deformation(rng: np.random.Generator) -> Spline:
    """From the target's points to the source's."""
    # Neighbours turn by three eighths or so, and so neither move alike nor always collide.
    angles = 2 * np.pi * (3 * np.arange(MOVING_CLUSTERS) % 8) / 8
    shared = MEAN * np.stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, SHARED, (2, 8))
    clusters = true_clusters()
    shifts = shared[:, clusters % MOVING_CLUSTERS] + rng.normal(0, JITTER, (2, *LATTICE.shape))
    return Spline(LATTICE, as_tensor(shifts * (clusters < MOVING_CLUSTERS), "cpu"), np.eye(3))


def target(deformation: Spline, noise: float, corrupted: bool, rng: np.random.Generator) -> Image:
    values = picture((grid_points(GRID) + deformation.displacement(GRID)).numpy())
    spoiled = np.zeros(GRID.shape, bool)
    while corrupted and spoiled.mean() < CORRUPTED_SHARE:
        sides = rng.integers(*BLOCK_SIDES, 2)
        corner = rng.integers(0, GRID.shape - sides)
        block = tuple(slice(first, first + side) for first, side in zip(corner, sides, strict=True))
        values[block], spoiled[block] = rng.random(), True
    return Image(values + rng.normal(0, noise, GRID.shape).astype(np.float32), GRID)
