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
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Transform

Score = tuple[str, str, float]
"""Structure, metric and value."""


def mean_dice(masks: list[np.ndarray], grid: Grid) -> float:
    """In percent, over the pairs that are not both empty."""
    count = np.count_nonzero
    pairs = [(count(a & b), count(a) + count(b)) for a, b in itertools.combinations(masks, 2)]
    return float(np.mean([200 * shared / total for shared, total in pairs if total]))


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
    # Reversed axes are the order of files, so nothing is transposed in memory.
    labels, grid = np.ascontiguousarray(truth.labels.values.T), truth.labels.grid.reversed()
    inside = torch.from_numpy(np.flatnonzero(labels > 0))
    points = grid_points(grid).flatten(1).index_select(1, inside)
    maps, errors, folded = [labels], [], 0
    for name, transform in transforms.items():
        displacement = transform.displacement(grid)
        moved = points + displacement.flatten(1).index_select(1, inside)
        returned = truth.misalignments[name](moved)
        errors.append(float((returned - points).square().sum(0).sqrt().mean()))
        for rows, _ in grid.slabs(2**17):
            # With the next row, for the differences; a last row alone has no cells of its own.
            if (piece := displacement[:, rows.start : rows.stop + 1]).shape[1] > bool(rows.start):
                folded += int((jacobian(piece, grid) <= 0).sum())
        # Labels continue past the edge, or undoing a shift along a vessel would cost overlap.
        carried = resample(truth.moving_labels(name), truth.labels.grid, transform, outside=None)
        maps.append(carried.values.T)
    yield "all", "error_mm", float(np.mean(errors))
    yield "all", "folded_voxels", folded
    measures = {"dice": mean_dice} | ({"surface_mm": mean_surface_distance} if surfaces else {})
    present = np.unique(labels[labels > 0])
    for metric, measure in measures.items():
        found = {str(label): measure([m == label for m in maps], grid) for label in present}
        if found := {label: value for label, value in found.items() if np.isfinite(value)}:
            yield "all", metric, float(np.mean(list(found.values())))
            yield from ((label, metric, value) for label, value in found.items())
