"""Score transforms against a known misalignment."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np
import torch
from scipy.ndimage import binary_erosion
from scipy.spatial import KDTree

from cohortreg.data.simulated import Truth
from cohortreg.geometry.grid import Grid, map_points
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.sampling import grid_points, nearest, transform_points
from cohortreg.geometry.transforms import Transform

Score = tuple[str, str, float]
"""Structure, metric and value."""


def mean_dice(masks: list[np.ndarray], grid: Grid) -> float:
    """In percent, over the pairs that are not both empty."""
    pairs = [(a, b) for a, b in itertools.combinations(masks, 2) if a.any() or b.any()]
    return float(np.mean([200 * (a & b).sum() / (a.sum() + b.sum()) for a, b in pairs]))


def mean_surface_distance(masks: list[np.ndarray], grid: Grid) -> float:
    """Symmetric, in mm, over the pairs that both have a surface. The image's edge is none."""
    rims = [np.argwhere(mask & ~binary_erosion(mask, border_value=1)) for mask in masks]
    trees = [KDTree(map_points(grid.affine, rim)) for rim in rims if len(rim)]
    distances = [
        np.concatenate([a.query(b.data)[0], b.query(a.data)[0]]).mean()
        for a, b in itertools.combinations(trees, 2)
    ]
    return float(np.mean(distances)) if distances else np.nan


def score(
    transforms: Mapping[str, Transform], truth: Truth, surfaces: bool = False
) -> Iterator[Score]:
    """Error over the labelled voxels, folded voxels, and overlap over all pairs of contrasts.

    The structure `all` has the mean over those structures that the reference shows.
    """
    labels, grid = truth.labels, truth.labels.grid
    inside = torch.from_numpy(labels.values > 0)
    points = grid_points(grid)
    maps, errors, folded = [labels.values], [], 0
    for name, transform in transforms.items():
        displacement, moving = transform.displacement(grid), truth.moving_labels(name)
        moved = points + displacement
        returned = truth.misalignments[name](moved[:, inside])
        errors.append(float((returned - points[:, inside]).square().sum(0).sqrt().mean()))
        folded += int((jacobian(displacement, grid) <= 0).sum())
        # Labels continue past the edge, or undoing a shift along a vessel would cost overlap.
        indices = transform_points(moving.grid.world_to_index, moved)
        maps.append(nearest(torch.from_numpy(moving.values.copy()), indices).numpy())
    yield "all", "error_mm", float(np.mean(errors))
    yield "all", "folded_voxels", folded
    measures = {"dice": mean_dice} | ({"surface_mm": mean_surface_distance} if surfaces else {})
    present = np.unique(labels.values[labels.values > 0])
    for metric, measure in measures.items():
        found = {str(label): measure([m == label for m in maps], grid) for label in present}
        if found := {label: value for label, value in found.items() if np.isfinite(value)}:
            yield "all", metric, float(np.mean(list(found.values())))
            yield from ((label, metric, value) for label, value in found.items())
