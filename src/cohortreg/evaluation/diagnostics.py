"""What can be measured about a transform without knowing the right answer."""

import itertools
from collections.abc import Sequence
from typing import SupportsFloat

import numpy as np
import torch

from cohortreg.geometry.grid import map_points
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.nearest_linear import nearest_linear
from cohortreg.geometry.transforms import Transform
from cohortreg.solvers.agreement import FINE, Judge
from cohortreg.solvers.group import Group
from cohortreg.solvers.linear_stage import mirrored_pose, nearby_pose
from cohortreg.solvers.scan import Scan


def rotation_degrees(linear: np.ndarray) -> float:
    """The angle of the rotation nearest to a linear transform."""
    left, _, right = np.linalg.svd(linear[:-1, :-1])
    cosine = (np.trace(left @ right) - (len(left) - 2)) / 2
    return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))


def diagnose(reference: Scan, moving: Scan, transform: Transform) -> dict[str, float]:
    """Figures for one moving scan, over the anatomy that both scans show."""
    judge = Judge(reference, moving, FINE)
    grid, linear = judge.grid, transform.linear
    deformation = transform.deformation(grid)
    after = judge(linear, deformation)
    shared = after.shared.cpu()
    lengths = deformation.square().sum(0).sqrt()[shared] if shared.any() else torch.zeros(1)
    ratios = jacobian(deformation, grid) * float(np.linalg.det(linear))
    placed = refitted = judge(linear).detail
    if (mirrored := judge(mirrored_pose(reference, moving, linear)).detail) > placed:
        # The mirror image was fitted afresh, so it may win only because the scan itself was not.
        refitted = max(placed, judge(nearby_pose(reference, moving, linear)).detail)
    figures: dict[str, SupportsFloat] = {
        "match_before": judge(np.eye(grid.dim + 1)).detail,
        "match_linear": placed,
        "match_mirrored": mirrored,
        "match_refitted": refitted,
        "match": after.detail,
        "overlap": after.overlap,
        "rotation_deg": rotation_degrees(linear),
        "shift_mm": np.linalg.norm(map_points(linear, grid.centre) - grid.centre),
        "deformation_mm": lengths.mean(),
        "deformation_max_mm": lengths.max(),
        "jacobian_min": ratios.min(),
        "jacobian_max": ratios.max(),
        "anatomy_mm": grid.mean_extent,
    }
    return {name: round(float(value), 4) for name, value in figures.items()}


def around_the_loop(group: Group, transforms: Sequence[Transform]) -> list[dict[str, float]]:
    """For each of several moving scans but the last, how it sits on the next.

    Their way to each other through the reference must agree with their own direct fit. Scans that
    share little have no trustworthy fit, so both ways are judged too.
    """
    if group.case.mask is not None:  # it says that the whole scans need not fit
        return [{} for _ in transforms]
    scans, region = group.moving, group.reference.anatomy()
    linears = [nearest_linear(transform, region, "affine") for transform in transforms]
    found = []
    for (first, to_first), (second, to_second) in itertools.pairwise(
        zip(scans, linears, strict=True)
    ):
        around, judge = to_second @ np.linalg.inv(to_first), Judge(first, second)
        direct = nearby_pose(first, second, around)
        corners = first.anatomy().resized([2] * first.grid.dim).corners
        gap = np.linalg.norm(map_points(direct - around, corners), axis=1).mean()
        figures = {
            "loop_mm": gap,
            "match_loop": judge(around).detail,
            "match_direct": judge(direct).detail,
        }
        found.append({name: round(float(value), 4) for name, value in figures.items()})
    return [*found, {}]
