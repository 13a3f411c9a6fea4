"""`ape`: the summed mutual information of all pairs of contrasts, optimised for each subject."""

from cohortreg.config.runs import Settings
from cohortreg.geometry.sampling import to_world
from cohortreg.geometry.transforms import Spline
from cohortreg.methods.linear import linear_stage
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group
from cohortreg.solvers.pairwise import align_pairs
from cohortreg.solvers.stack import stack_case

# Larger scans are worked on with larger voxels: 2 mm for a head.
MOST_VOXELS = 2**20


def register(group: Group, settings: Settings, progress: Progress) -> list[Spline]:
    linears = linear_stage(group, settings, progress)
    grid = group.case.reference.grid.canonical()
    spacing = grid.spacing.clip((grid.extent.prod() / MOST_VOXELS) ** (1 / grid.dim))
    stack = stack_case(group.case, linears, spacing)
    lattice, coefficients = align_pairs(stack, settings.ape, group.device, progress)
    return [
        Spline(lattice, to_world(own, lattice), linear)
        for own, linear in zip(coefficients, linears, strict=True)
    ]
