"""The rigid or affine stage that comes before any deformation."""

from collections.abc import Sequence

import numpy as np

from cohortreg.solvers.agreement import Judge
from cohortreg.solvers.levels import linear_levels
from cohortreg.solvers.linear import refine_linear
from cohortreg.solvers.patches import make_probes
from cohortreg.solvers.scan import Scan, shared_region
from cohortreg.solvers.search import propose_poses

# Edge agreement that no wrong pose has been seen to reach.
CONVINCING = 0.35
POSES = 8
# A rival must beat the header's pose by this factor: along a limb or a spine, many poses fit.
HEADER_BENEFIT = 1.2


def find_pose(reference: Scan, moving: Scan) -> np.ndarray:
    """A rigid transform near the right one: the header's if that convinces, else by search."""
    region = reference.anatomy()
    coarse, *_ = linear_levels(region)
    header = np.eye(region.dim + 1)
    judge = Judge(reference, moving)
    fixed, probe = make_probes([reference, moving], [header], coarse)

    def refined(poses: list[np.ndarray]) -> list[np.ndarray]:
        return refine_linear([fixed, *[probe] * len(poses)], region, coarse, poses, groupwise=False)

    (from_header,) = refined([header])
    agreement = judge(from_header)
    if agreement.edges > CONVINCING and agreement.overlap > 0.1:
        return from_header
    rivals = refined(propose_poses(reference, moving, POSES))
    merits = [judge(pose).merit for pose in rivals]
    if max(merits) > HEADER_BENEFIT * max(agreement.merit, 0):
        return rivals[int(np.argmax(merits))]
    return from_header


def align_linear(
    scans: Sequence[Scan], poses: Sequence[np.ndarray], affine: bool
) -> list[np.ndarray]:
    """Refine the poses of all moving scans together. The reference, first, may be masked."""
    region = shared_region(scans[0].anatomy(), scans[1:], poses)
    coarse, middle, _ = linear_levels(region)
    linears = list(poses)
    for level in (coarse, middle) if affine else (middle,):
        linears = refine_linear(make_probes(scans, linears, level), region, level, linears, affine)
    return linears


def polish_linear(
    scans: Sequence[Scan], linears: Sequence[np.ndarray], affine: bool
) -> list[np.ndarray]:
    """A last, finer level, for when no deformation follows to take up the remainder."""
    region = shared_region(scans[0].anatomy(), scans[1:], linears)
    *_, level = linear_levels(region)
    return refine_linear(make_probes(scans, linears, level), region, level, linears, affine)
