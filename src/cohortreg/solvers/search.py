"""Propose poses for a scan whose header does not place it.

For each of many rotations, one Fourier transform scores every translation at once, so the
distance between the headers does not matter and the scans may overlap only in part.
"""

import itertools

import numpy as np
import torch
from torch import Tensor

from cohortreg.geometry.grid import Grid, homogeneous, map_points
from cohortreg.geometry.sampling import grid_points
from cohortreg.similarity.edges import edge_features
from cohortreg.solvers.linear import cayley, generators
from cohortreg.solvers.patches import Probe
from cohortreg.solvers.scan import Scan

TURN_STEP = {2: np.radians(6), 3: np.radians(17)}
VOXELS_ACROSS = {2: 48, 3: 22}
SMALLEST_OVERLAP = 0.05
FAST_FFT_SIZES = np.sort([2**a * 3**b * 5**c for a, b, c in np.ndindex(12, 4, 2)])


def rotations(dim: int, degrees: tuple[float, float]) -> list[np.ndarray]:
    """Homogeneous rotations, spread evenly over a range of angles."""
    least, most = np.radians(degrees)
    turns = generators(dim, affine=False)[dim:]
    reach = int(most / TURN_STEP[dim] + 1e-6)
    angles = TURN_STEP[dim] * np.array(
        list(itertools.product(range(-reach, reach + 1), repeat=len(turns)))
    )
    sizes = np.linalg.norm(angles, axis=1)
    # The Cayley map turns by twice the arctangent of half its argument.
    angles *= (2 * np.tan(sizes / 2) / sizes.clip(1e-9))[:, None]
    return [cayley(np.tensordot(a, turns, 1)) for a in angles[(least <= sizes) & (sizes < most)]]


def _spectra(probe: Probe, grid: Grid, linear: np.ndarray, size: list[int]) -> Tensor:
    """Fourier transforms of the edge features and, last, of their squared length."""
    features = edge_features(*probe.sample_grid(grid_points(grid, probe.device), linear)[1:])
    return torch.fft.rfftn(torch.cat([features, features.square().sum(0, keepdim=True)]), size)


def propose_poses(
    reference: Scan, moving: Scan, degrees: tuple[float, float], count: int
) -> list[np.ndarray]:
    """Up to `count` distinct rigid transforms that turn within `degrees`, the best first."""
    regions = reference.anatomy(), moving.anatomy()
    dim = regions[0].dim
    smaller, larger = sorted(region.mean_extent for region in regions)
    longest = max(region.extent.max() for region in regions)
    spacing = max(smaller, larger / 2, longest / 3) / VOXELS_ACROSS[dim]
    variance = np.full(dim, (0.5 * spacing) ** 2)
    fixed, turning = (Probe(scan.blurred(variance, spacing / 2)) for scan in (reference, moving))

    # The moving anatomy turns about its centre, inside a box on the reference's axes.
    grid = regions[0].covering(spacing)
    to_centre = homogeneous(np.eye(dim), regions[1].centre)
    from_centre = homogeneous(np.eye(dim), -grid.centre)
    poses = [to_centre @ rotation @ from_centre for rotation in rotations(dim, degrees)]
    reach = [map_points(grid.world_to_index @ np.linalg.inv(p), regions[1].corners) for p in poses]
    shape = np.minimum(np.ptp(reach, axis=1).max(0), regions[1].extent.max() / spacing) + 1
    stage = grid.centred(spacing, np.ceil(shape))
    # Shifts that wrap around leave less than the smallest overlap, so the padding can be short.
    needed = np.add(grid.shape, stage.shape) - 0.15 * np.minimum(grid.shape, stage.shape)
    size = FAST_FFT_SIZES[np.searchsorted(FAST_FFT_SIZES, needed)].tolist()

    fixed_spectra = _spectra(fixed, grid, np.eye(dim + 1), size).conj().resolve_conj()
    middle = np.subtract(stage.shape, grid.shape) / 2
    found: list[list[tuple[float, np.ndarray]]] = [[], []]
    for pose in poses:
        products = _spectra(turning, stage, pose, size) * fixed_spectra
        match, overlap = torch.fft.irfftn(torch.stack([products[:-1].sum(0), products[-1]]), size)
        overlap = overlap.clamp(min=SMALLEST_OVERLAP * float(overlap.max()) + 1e-9)
        # The first score is the match's significance, and prefers a large overlap. The second
        # gives a small but exact overlap its chance.
        for ranking, score in zip(found, (match / overlap**0.5, match / overlap**0.8), strict=True):
            best = int(score.argmax())
            lag = np.array(np.unravel_index(best, size))
            lag = (lag - middle + np.divide(size, 2)) % size - np.divide(size, 2)
            shift = homogeneous(np.eye(dim), grid.affine[:-1, :-1] @ lag)
            ranking.append((float(score.flatten()[best]), pose @ shift))

    chosen: list[np.ndarray] = []
    ranked = [sorted(ranking, key=lambda entry: -entry[0]) for ranking in found]
    for _, pose in itertools.chain(*zip(*ranked, strict=True)):
        gaps = [np.linalg.norm(map_points(pose - other, grid.corners), axis=1) for other in chosen]
        if len(chosen) < count and all(gap.mean() > 2 * spacing for gap in gaps):
            chosen.append(pose)
    return chosen
