"""`pyramid-net`: a linear stage, the network, and on request a few steps of `joint`."""

import numpy as np
import torch
from torch import Tensor

from cohortreg.config.runs import Settings
from cohortreg.geometry.bspline import fitting_coefficients
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.sampling import transform_points
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.network import Stacked
from cohortreg.networks.tiles import predict
from cohortreg.progress import Progress
from cohortreg.solvers.deformable import polish
from cohortreg.solvers.folds import unfold
from cohortreg.solvers.group import Group

VOXELS_PER_CONTROL = 5


def _spline(field: Tensor, grid: Grid, linear: np.ndarray, voxels: Grid) -> Spline:
    """The spline nearest to a (d, *grid.shape) shift in voxels, with no fold on `voxels`."""
    lattice = grid.covering(VOXELS_PER_CONTROL * grid.spacing, margin=1)
    shifts = fitting_coefficients(field, lattice, grid)
    coefficients = transform_points(homogeneous(grid.affine[:-1, :-1]), shifts)
    return Spline(lattice, unfold(coefficients, lattice, voxels), linear)


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    stacked, voxels = Stacked.of(group, settings, progress), group.case.reference.grid.canonical()
    progress("Deforming", 0, 1)
    valid = torch.zeros_like(stacked.images)
    valid[[0, *stacked.channels]] = stacked.stack.counted.float()
    fields = predict(stacked.network, stacked.images, valid)
    splines = [
        _spline(fields[channel - 1], stacked.stack.grid, linear, voxels)
        for channel, linear in zip(stacked.channels, stacked.linears, strict=True)
    ]
    progress("Deforming", 1, 1)
    steps = settings.pyramid_net.polish
    return polish(group.scans, splines, steps, progress) if steps else splines
