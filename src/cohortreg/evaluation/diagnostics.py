"""What can be measured about a transform without knowing the right answer."""

from typing import SupportsFloat

import numpy as np
import torch

from cohortreg.geometry.grid import map_points
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.transforms import Transform
from cohortreg.solvers.agreement import Judge
from cohortreg.solvers.linear_stage import mirrored_pose
from cohortreg.solvers.scan import Scan, size_of


def rotation_degrees(linear: np.ndarray) -> float:
    """The angle of the rotation nearest to a linear transform."""
    left, _, right = np.linalg.svd(linear[:-1, :-1])
    cosine = (np.trace(left @ right) - (len(left) - 2)) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def diagnose(reference: Scan, moving: Scan, transform: Transform) -> dict[str, float]:
    """Figures for one moving scan, over the anatomy that both scans show."""
    judge = Judge(reference, moving, fineness=1.4)
    grid, linear = judge.grid, transform.linear
    deformation = transform.deformation(grid)
    after = judge(linear, deformation.to(reference.device))
    shared = after.shared.cpu()
    lengths = deformation.square().sum(0).sqrt()[shared] if shared.any() else torch.zeros(1)
    ratios = jacobian(deformation, grid) * float(np.linalg.det(linear))
    figures: dict[str, SupportsFloat] = {
        "match_before": judge(np.eye(grid.dim + 1)).detail,
        "match_linear": judge(linear).detail,
        "match_mirrored": judge(mirrored_pose(reference, moving, linear)).detail,
        "match": after.detail,
        "overlap": after.overlap,
        "rotation_deg": rotation_degrees(linear),
        "shift_mm": np.linalg.norm(map_points(linear, grid.centre) - grid.centre),
        "deformation_mm": lengths.mean(),
        "deformation_max_mm": lengths.max(),
        "jacobian_min": ratios.min(),
        "jacobian_max": ratios.max(),
        "anatomy_mm": size_of(grid),
    }
    return {name: round(float(value), 4) for name, value in figures.items()}
