"""`mrf`: a linear stage, then each moving scan by discrete labelling under plain smoothness."""

from collections.abc import Sequence

import numpy as np

from cohortreg.config.methods import Discrete
from cohortreg.config.runs import Settings
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.lattices import finest_spacing, lattice_shapes, lattices
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.linear import linear_stage
from cohortreg.mrf.graph_prior import GraphPrior
from cohortreg.progress import Progress
from cohortreg.solvers.discrete import label_lattices
from cohortreg.solvers.group import Group


def label_each(
    group: Group,
    linears: Sequence[np.ndarray],
    levels: Sequence[Grid],
    settings: Discrete,
    priors: Sequence[Sequence[GraphPrior]],
    progress: Progress,
) -> list[Spline]:
    reference, *moving = group.on_one_scale if settings.cost == "ssd" else group.scans
    found: list[Spline] = []
    for scan, linear, own in zip(moving, linears, priors, strict=True):
        progress("Deforming", len(found), len(moving))
        found.append(label_lattices((reference, scan), linear, levels, settings, own))
    progress("Deforming", len(found), len(found))
    return found


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    own, grid = settings.mrf, group.case.reference.grid.canonical()
    spacing = finest_spacing(grid, own.spacing_mm)
    levels = lattices(grid, spacing, lattice_shapes(grid, spacing, own.levels))
    linears = linear_stage(group, settings, progress)
    return label_each(group, linears, levels, own, [()] * len(linears), progress)
