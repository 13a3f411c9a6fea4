"""Inverse transforms."""

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry import bspline
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.jacobian import determinant
from cohortreg.geometry.sampling import grid_points, transform_points
from cohortreg.geometry.separable import as_tensor
from cohortreg.geometry.transforms import Dense, Linear, Spline, Transform

NODES_PER_CONTROL = 3
PLAIN_STEPS, MOST_STEPS = 5, 65


def invert_points(transform: Transform, targets: Tensor, tolerance: float) -> Tensor:
    """The (d, n) points that `transform` maps to `targets`, to within `tolerance` mm.

    The usual fixed-point steps are cheap, but diverge wherever space is stretched to more than
    twice its length. Newton's method solves what they leave, halving any step that fails.
    """
    dim, probe = len(targets), 50 * tolerance
    nudges = as_tensor(probe * np.eye(dim), "cpu")[:, :, None]
    back = np.linalg.inv(transform.linear)
    points = transform_points(back, targets)
    misses = transform(points) - targets
    reach = torch.ones_like(points[0])
    for step in range(MOST_STEPS):
        unsolved = (misses.square().sum(0) > tolerance**2).nonzero()[:, 0]
        if not len(unsolved):
            break
        start, miss, target = points[:, unsolved], misses[:, unsolved], targets[:, unsolved]
        if step < PLAIN_STEPS:
            move = transform_points(homogeneous(back[:-1, :-1]), miss)
        else:
            slopes = (transform(start[:, None] + nudges) - (target + miss)[:, None]) / probe
            columns = list(slopes.unbind(1))
            cramer = [determinant([*columns[:a], miss, *columns[a + 1 :]]) for a in range(dim)]
            move = torch.stack(cramer) / determinant(columns)
        trial = start - move * reach[unsolved]
        trial_miss = transform(trial) - target
        better = trial_miss.square().sum(0) < miss.square().sum(0)
        points[:, unsolved] = torch.where(better, trial, start)
        misses[:, unsolved] = torch.where(better, trial_miss, miss)
        reach[unsolved] = torch.where(better, 2, 0.5).mul(reach[unsolved]).clamp(max=1)
    return points


def invert(transform: Transform, moving_grid: Grid) -> Transform:
    """The transform from moving points back to reference points, valid over `moving_grid`."""
    back = np.linalg.inv(transform.linear)
    if isinstance(transform, Linear):
        return Linear(back)
    if isinstance(transform, Spline):
        spacing = transform.lattice.spacing.min() / NODES_PER_CONTROL
    else:
        assert isinstance(transform, Dense)
        spacing = 2 * transform.grid.spacing.min()
    # Nodes sit on voxels, so that the inverse is exact wherever voxels are the coarser.
    stride = np.floor(spacing / moving_grid.spacing + 1e-3).clip(1)
    margin = 2 * (stride > 1)
    shape = np.ceil((np.array(moving_grid.shape) - 1) / stride) + 1 + 2 * margin
    nodes = moving_grid.subgrid(-margin * stride, stride, shape)
    remainder = torch.empty(nodes.dim, *nodes.shape, device="cpu")
    for rows, slab in nodes.slabs(2**16):
        targets = grid_points(slab)
        sources = invert_points(transform, targets.flatten(1), spacing / 1000).view_as(targets)
        remainder[:, rows] = transform_points(transform.linear, sources) - targets
    return Spline(nodes, bspline.interpolating_coefficients(remainder), back)
