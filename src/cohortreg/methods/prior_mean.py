"""`prior-mean`: a linear stage, then the cohort's mean deformation. A control for the priors."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch

from cohortreg.case import Case
from cohortreg.config.runs import Settings
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.inverse import invert
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import to_world
from cohortreg.geometry.transforms import Spline
from cohortreg.io.archive import remembered
from cohortreg.io.prior_file import INTENSITY, PriorFile, read_prior_arrays, read_prior_file
from cohortreg.methods.linear import linear_stage
from cohortreg.mrf.prior import DeformationPrior
from cohortreg.progress import Progress
from cohortreg.similarity.mixture import IntensityPrior
from cohortreg.solvers.folds import unfold
from cohortreg.solvers.group import Group

Loaded = tuple[PriorFile, list[DeformationPrior], IntensityPrior | None]


@remembered
def load_priors(path: Path) -> Loaded:
    described, parts = read_prior_file(path), read_prior_arrays(path)
    priors = [DeformationPrior.from_arrays(parts[str(n)]) for n in range(len(described.contrasts))]
    intensities: Mapping[str, np.ndarray] = parts.get(INTENSITY, {})
    tensors = {name: torch.from_numpy(values) for name, values in intensities.items()}
    return described, priors, IntensityPrior(**tensors) if tensors else None


def mean_of(prior: DeformationPrior, lattice: Grid, voxels: Grid, linear: np.ndarray) -> Spline:
    return Spline(lattice, unfold(to_world(prior.mean, lattice), lattice, voxels), linear)


def _after(group: Group, deformation: Spline) -> Group:
    """With the reference carried to where a deformation takes its points."""
    case, grid = group.case, group.case.reference.grid
    back = invert(deformation, grid)
    mask = case.mask and resample(case.mask, grid, back)
    return Group(
        Case(resample(case.reference, grid, back, None), case.moving, mask=mask), group.device
    )


@dataclass(frozen=True)
class Placed:
    """A file's priors on a case, after the linear stage. Lists follow the moving scans.

    Attributes:
        intensities: of the case's own contrasts, if the file knows them.
    """

    lattices: list[Grid]
    priors: list[DeformationPrior]
    linears: list[np.ndarray]
    intensities: IntensityPrior | None

    @classmethod
    def of(cls, group: Group, settings: Settings, progress: Progress) -> Self:
        assert settings.model is not None
        described, priors, intensities = load_priors(Path(settings.model))
        grid, names = group.case.reference.grid.canonical(), list(group.case.moving)
        lattices, chosen = described.frame.lattices(grid), described.choose(names)
        priors = [priors[number] for number in chosen]
        if described.holds_linear and settings.linear != "none":
            # Or the linear stage would find the mean's own share, which would then count twice.
            group = _after(group, mean_of(priors[0], lattices[-1], grid, np.eye(grid.dim + 1)))
        linears = linear_stage(group, settings, progress)
        if intensities and described.names_each(names):
            return cls(
                lattices, priors, linears, intensities.marginal([0, *(n + 1 for n in chosen)])
            )
        return cls(lattices, priors, linears, None)


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    placed, voxels = Placed.of(group, settings, progress), group.case.reference.grid.canonical()
    pairs = zip(placed.priors, placed.linears, strict=True)
    return [mean_of(prior, placed.lattices[-1], voxels, linear) for prior, linear in pairs]
