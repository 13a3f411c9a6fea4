"""`joint-prior`: `joint`, under a cohort's deformation prior and any intensity prior with it."""

from dataclasses import replace

import torch

from cohortreg.config.runs import Settings
from cohortreg.geometry.sampling import to_world
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.prior_mean import Placed
from cohortreg.progress import Progress
from cohortreg.solvers.deformable import descend, plan_levels
from cohortreg.solvers.group import Group
from cohortreg.solvers.guided import GuidedFields
from cohortreg.solvers.levels import difference_levels


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    placed, own = Placed.of(group, settings, progress), settings.joint_prior
    lattice, priors, linears = placed.lattices[-1], placed.priors, placed.linears
    structures = None
    if own.cost == "ssd":
        scans, region = group.on_one_scale, group.scans[0].grid
        levels = difference_levels(region, lattice)
    else:
        scans, (region, _, levels) = group.scans, plan_levels(group.scans, linears)
        structures = placed.intensities and placed.intensities.to(group.device)
    means = [to_world(prior.mean, lattice) for prior in priors]
    components = [torch.stack([to_world(c, lattice) for c in p.components]) for p in priors]
    remainder = max(prior.remainder for prior in priors)
    fields = GuidedFields(lattice, means, components, remainder, group.device)
    levels = [replace(level, distrust=level.distrust * own.weight) for level in levels]
    return descend(fields, scans, linears, region, levels, progress, structures)
