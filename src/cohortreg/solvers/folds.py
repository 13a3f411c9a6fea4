"""Keep a spline from folding space."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from cohortreg.geometry.bspline import evaluate_on_grid
from cohortreg.geometry.grid import Grid, map_points
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.separable import blur

SMALLEST_JACOBIAN = 0.15
# If a check at a third of the control spacing stays above this, no voxel between can be near zero.
CLEARLY_UNFOLDED = 0.4
LOCAL_ROUNDS = 30


def _squeezed_controls(coefficients: Tensor, lattice: Grid, grid: Grid) -> tuple[Tensor, float]:
    """1 at the control points nearest to a near-fold on `grid`; and the smallest Jacobian."""
    squeezed, smallest = torch.zeros_like(coefficients[0]), np.inf
    for _, slab in grid.slabs():
        slab = slab.subgrid(0, 1, np.add(slab.shape, np.eye(grid.dim)[0]))
        ratios = jacobian(evaluate_on_grid(coefficients, lattice, slab), slab)
        smallest = min(smallest, float(ratios.min()))
        if smallest < SMALLEST_JACOBIAN:
            cells = (ratios < SMALLEST_JACOBIAN).nonzero().cpu().numpy() + 0.5
            controls = map_points(lattice.world_to_index @ slab.affine, cells).round()
            squeezed[tuple(controls.clip(0, np.array(lattice.shape) - 1).astype(int).T)] = 1
    return squeezed, smallest


def unfold(coefficients: Tensor, lattice: Grid, voxels: Grid | None = None) -> Tensor:
    """Smooth (d, *lattice.shape) coefficients wherever they nearly fold, until nowhere does.

    Args:
        voxels: the grid that the warp is written on, checked as well unless it is clearly safe.
    """
    nodes = lattice.covering(lattice.spacing / 3, margin=2)
    widen = functional.max_pool3d if lattice.dim == 3 else functional.max_pool2d
    rounds = 0
    while True:
        squeezed, smallest = _squeezed_controls(coefficients, lattice, nodes)
        if voxels is not None and SMALLEST_JACOBIAN <= smallest < CLEARLY_UNFOLDED:
            squeezed, smallest = _squeezed_controls(coefficients, lattice, voxels)
        if smallest >= SMALLEST_JACOBIAN:
            return coefficients
        if not coefficients.isfinite().all():
            raise FloatingPointError("the deformation is not finite")
        around = widen(squeezed[None], 3, stride=1, padding=1)
        coefficients = coefficients.lerp(blur(coefficients, [0.7] * lattice.dim), 0.5 * around)
        rounds += 1
        if rounds > LOCAL_ROUNDS:  # shrinking the whole field cannot fail to end the loop
            coefficients = 0.9 * coefficients
