"""The rigid or affine stage that comes before any deformation."""

from collections.abc import Sequence

import numpy as np

from cohortreg.solvers.agreement import Judge
from cohortreg.solvers.levels import linear_levels
from cohortreg.solvers.linear import refine_linear
from cohortreg.solvers.patches import make_probes
from cohortreg.solvers.scan import Scan, shared_region
from cohortreg.solvers.search import propose_poses

# Ranges of rotation in degrees, each with the certainty that spares it. Wrong poses reach 0.22.
FAIR_CERTAINTY = 0.2
SEARCHES = ((0, 46), 0.26), ((46, 80), FAIR_CERTAINTY)
# A fair certainty spares both where the broad edges meet too. Wrong poses reach a merit of 0.64.
HIGH_MERIT = 0.7
POSES = 8
# A pose further from the header must win by this factor: along a limb or a spine, many fit.
RIVAL_MARGIN = 1.2


def find_pose(reference: Scan, moving: Scan) -> np.ndarray:
    """A rigid transform near the right one: the header's if that convinces, else by search."""
    region = reference.anatomy()
    coarse, *_ = linear_levels(region)
    header = np.eye(region.dim + 1)
    judge = Judge(reference, moving)
    fixed, probe = make_probes([reference, moving], [header], coarse)

    def refined(poses: list[np.ndarray]) -> list[np.ndarray]:
        return refine_linear([fixed, *[probe] * len(poses)], region, coarse, poses, groupwise=False)

    (best,) = refined([header])
    agreement = judge(best)
    for degrees, convincing in SEARCHES:
        fair = agreement.certainty > FAIR_CERTAINTY
        if agreement.certainty > convincing or (fair and agreement.merit > HIGH_MERIT):
            break
        rivals = refined(propose_poses(reference, moving, degrees, POSES))
        rival, score = max(((pose, judge(pose)) for pose in rivals), key=lambda pair: pair[1].merit)
        if score.merit > RIVAL_MARGIN * max(agreement.merit, 0):
            best, agreement = rival, score
    return best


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


def nearby_pose(reference: Scan, moving: Scan, start: np.ndarray) -> np.ndarray:
    """The best coarse fit that can be reached from `start` by turning and shifting."""
    region = reference.anatomy()
    coarse, *_ = linear_levels(region)
    probes = make_probes([reference, moving], [start], coarse)
    return refine_linear(probes, region, coarse, [start])[0]


def mirrored_pose(reference: Scan, moving: Scan, linear: np.ndarray) -> np.ndarray:
    """The best fit near `linear` once left and right are swapped."""
    mirror = np.eye(reference.grid.dim + 1)
    mirror[0, [0, -1]] = -1, 2 * reference.anatomy().centre[0]
    return nearby_pose(reference, moving, linear @ mirror)
