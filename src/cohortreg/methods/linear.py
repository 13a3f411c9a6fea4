"""`linear`: the rigid or affine stage of `joint`, with no deformation."""

import numpy as np

from cohortreg.config.runs import Settings
from cohortreg.geometry.transforms import Linear
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group
from cohortreg.solvers.linear_stage import align_linear, find_pose, polish_linear


def linear_stage(group: Group, settings: Settings, progress: Progress) -> list[np.ndarray]:
    """One matrix for each moving scan. Poses come from the whole reference: a mask may be small."""
    if settings.linear == "none":
        return [np.eye(image.grid.dim + 1) for image in group.case.moving.values()]
    poses = []
    for done, scan in enumerate(group.moving):
        progress("Placing", done, len(group.moving) + 1)
        poses.append(find_pose(group.reference, scan))
    linears = align_linear(group.scans, poses, affine=settings.linear == "affine")
    progress("Placing", len(poses) + 1, len(poses) + 1)
    return linears


def register(group: Group, settings: Settings, progress: Progress) -> list[Linear]:
    linears = linear_stage(group, settings, progress)
    if settings.linear != "none":
        linears = polish_linear(group.scans, linears, affine=settings.linear == "affine")
    return [Linear(linear) for linear in linears]
