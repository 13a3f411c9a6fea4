"""ITK's LPS coordinates. The only module that knows them; all else is RAS."""

import numpy as np

from cohortreg.geometry.grid import Grid, homogeneous


def flip(dim: int) -> np.ndarray:
    """Factors that turn the components of a RAS vector into LPS, or back."""
    return np.array([-1, -1, 1][:dim], dtype=np.float32)


def flip_matrix(matrix: np.ndarray) -> np.ndarray:
    """A homogeneous transform between LPS points as one between RAS points, or back."""
    mirror = homogeneous(np.diag(flip(len(matrix) - 1)))
    return mirror @ matrix @ mirror


def affine_from_itk(origin: tuple, spacing: tuple, direction: tuple) -> np.ndarray:
    """The RAS affine of an image that ITK describes so."""
    sign = flip(len(origin))
    axes = np.reshape(direction, (len(origin),) * 2) * spacing
    return homogeneous(sign[:, None] * axes, sign * origin)


def itk_geometry(grid: Grid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Origin, spacing and direction matrix, as ITK takes them."""
    sign = flip(grid.dim)
    return sign * grid.affine[:-1, -1], grid.spacing, sign[:, None] * grid.direction
