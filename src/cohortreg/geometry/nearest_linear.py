"""The rigid or affine part of a transform that does not say what its own is."""

import numpy as np

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Transform

POINTS_ACROSS = 12


def nearest_linear(transform: Transform, region: Grid, kind: str) -> np.ndarray:
    """The `rigid` or `affine` transform that is nearest over a region, by least squares."""
    points = grid_points(region.resized([POINTS_ACROSS] * region.dim)).flatten(1)
    sources, targets = (x.double().numpy() for x in (points, transform(points)))
    centred = sources - (centre := sources.mean(1))[:, None]
    product = targets @ centred.T
    if kind == "rigid":
        left, _, right = np.linalg.svd(product)
        left[:, -1] *= np.linalg.det(left @ right)
        matrix = left @ right
    else:
        matrix = product @ np.linalg.pinv(centred @ centred.T)
    return homogeneous(matrix, targets.mean(1) - matrix @ centre)
