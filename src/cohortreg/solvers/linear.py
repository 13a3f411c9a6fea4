"""Refine rigid or affine transforms by Gauss-Newton."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.separable import as_tensor
from cohortreg.solvers.levels import Level
from cohortreg.solvers.patches import Patches, Probe

# The curvature is only a guess, too high far from the optimum and too low at it. Each step is
# stretched within these bounds by how the last one fared.
STRETCH = 0.2, 3.0
# Keeps a motion that the images cannot show, such as sliding along a tube, from running away.
DAMPING = 0.003
CONVERGED = 0.01


def generators(dim: int, affine: bool) -> np.ndarray:
    """(parameters, d+1, d+1): the small motions that the transform is free to make."""
    unit = np.eye(dim + 1)
    if affine:
        return np.array([np.outer(row, column) for row in unit[:dim] for column in unit])
    shifts = [np.outer(row, unit[dim]) for row in unit[:dim]]
    turns = [np.outer(a, b) - np.outer(b, a) for a, b in itertools.combinations(unit[:dim], 2)]
    return np.array(shifts + turns)


def cayley(motion: np.ndarray) -> np.ndarray:
    """A small motion as a transform; exactly rigid if the motion is."""
    unit = np.eye(len(motion))
    return np.linalg.solve(unit - motion / 2, unit + motion / 2)


def refine_linear(
    probes: Sequence[Probe],
    region: Grid,
    level: Level,
    linears: Sequence[np.ndarray],
    affine: bool = False,
    groupwise: bool = True,
) -> list[np.ndarray]:
    """Improve one transform for each moving probe."""
    patches = Patches(probes, region, level)
    linears, dim, count = list(linears), region.dim, len(linears)
    if not len(patches.active):
        return linears
    # In units of the region's radius, every parameter moves the anatomy about equally far.
    radius = region.mean_extent / 3
    to_world = homogeneous(radius * np.eye(dim), region.centre)
    centres = (patches.centres.T - as_tensor(region.centre, patches.centres.device)) / radius
    centres = torch.nn.functional.pad(centres, (0, 1), value=1.0)
    products = (centres[:, :, None] * centres[:, None]).flatten(1)
    motions = generators(dim, affine)
    basis = np.kron(np.eye(count), motions[:, :dim].reshape(len(motions), -1))

    stretch, previous = np.ones(count), np.zeros((count, len(motions)))
    for _ in range(level.steps):
        evidence = patches.evidence(linears, groupwise=groupwise)
        gradient = basis @ (evidence.gradient.T @ centres).cpu().numpy().ravel()
        moments = (evidence.curvature.flatten(1).T @ products).cpu().numpy()
        moments = moments.reshape(count * dim, count * dim, dim + 1, dim + 1).transpose(0, 2, 1, 3)
        curvature = basis @ moments.reshape(basis.shape[1], -1) @ basis.T
        stiffness = np.diag(curvature).reshape(count, -1).mean(1).repeat(len(motions))
        curvature += np.diag(DAMPING * stiffness + 1e-9)
        newton = -np.linalg.solve(curvature, gradient).reshape(count, -1)
        left = (newton * previous).sum(1) / (np.square(previous).sum(1) + 1e-30)
        stretch, previous = (stretch / (1 - left).clip(0.6)).clip(*STRETCH), newton
        steps = stretch[:, None] * newton
        lengths = np.linalg.norm(steps, axis=1) / level.spacing
        for number, step in enumerate(steps / lengths.clip(1)[:, None]):
            change = cayley(np.tensordot(step / radius, motions, 1))
            linears[number] = linears[number] @ to_world @ change @ np.linalg.inv(to_world)
        if lengths.max() < CONVERGED:
            break
    return linears
