"""The average boundary distance, to a fraction of a pixel."""

import numpy as np
from contourpy import contour_generator
from scipy.spatial import KDTree

POINTS_PER_PIXEL = 50


def _boundary(level_set: np.ndarray) -> np.ndarray:
    """Evenly spaced (n, 2) points on the lines where it crosses zero."""
    found = []
    for line in map(np.asarray, contour_generator(z=level_set, line_type="Separate").lines(0.0)):
        along = np.concatenate([[0], np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()])
        places = np.arange(0, along[-1], 1 / POINTS_PER_PIXEL)
        found.append(np.stack([np.interp(places, along, axis) for axis in line.T], 1))
    return np.concatenate(found)


def boundary_distance(first: np.ndarray, second: np.ndarray) -> float:
    """The mean of both directions' means, in pixels, for two shapes that are negative inside."""
    a, b = _boundary(first), _boundary(second)
    means = [KDTree(other).query(own[::10])[0].mean() for own, other in ((a, b), (b, a))]
    return float(np.mean(means))
