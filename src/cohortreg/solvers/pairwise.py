"""Accumulated pairwise estimates (Wachinger and Navab 2012), by Adam on B-splines."""

import itertools

import numpy as np
import torch
from torch import Tensor

from cohortreg.config.methods import Ape
from cohortreg.geometry.bending import bending_energy
from cohortreg.geometry.bspline import basis_matrices
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.sampling import warp
from cohortreg.geometry.separable import along_axes, as_tensor, blur
from cohortreg.progress import Progress
from cohortreg.similarity.parzen import information, parzen
from cohortreg.solvers.stack import Stack

BINS = 32
SHRINKS = (4, 2, 1)
# A level with fewer voxels cannot fill its histograms, and is left out.
FEWEST_VOXELS, MOST_SAMPLES = 1500, 2**14
FIRST_STEP_VOXELS = 0.25


def _level(
    stack: Stack, grid: Grid, lattice: Grid, start: Tensor, settings: Ape, device: torch.device
) -> Tensor:
    """(moving, d, *lattice.shape) coefficients in mm along the grid's axes, improved on `grid`."""
    sigmas = (0.4 * np.sqrt((grid.spacing / stack.grid.spacing) ** 2 - 1 + 1e-6)).tolist()
    per_axis = (-1, *[1] * grid.dim)
    images = stack.images.to(device) / as_tensor(stack.peaks, device).view(per_axis)
    images = blur(images, sigmas, grid.shape)
    counted = blur(stack.counted.to(device, torch.float32), sigmas, grid.shape).flatten()
    basis = [as_tensor(matrix, device) for matrix in basis_matrices(lattice, grid)]
    voxel, generator = (
        as_tensor(grid.spacing, device).view(per_axis),
        np.random.default_rng(settings.seed),
    )
    coefficients = start.clone().requires_grad_()
    adam = torch.optim.Adam([coefficients])
    for step in range(settings.steps):
        rate = FIRST_STEP_VOXELS * grid.spacing.min() * (1 - step / settings.steps)
        adam.param_groups[0]["lr"] = float(rate)
        chosen = generator.choice(grid.size, min(grid.size, MOST_SAMPLES), replace=False)
        sample = torch.from_numpy(np.sort(chosen)).to(device)
        warped = warp(images[1:, None], along_axes(coefficients / voxel, basis))[:, 0]
        bins = [
            parzen(image.flatten().index_select(0, sample), BINS) for image in (images[0], *warped)
        ]
        weights = counted[sample, None]
        loss = settings.bending * bending_energy(coefficients, lattice.spacing.tolist())
        for first, second in itertools.combinations(bins, 2):
            loss = loss - information(first * weights, second)
        adam.zero_grad()
        loss.backward()
        adam.step()
    return coefficients.detach()


def align_pairs(
    stack: Stack, settings: Ape, device: torch.device, progress: Progress
) -> tuple[Grid, Tensor]:
    """The lattice, and (moving, d, *lattice.shape) coefficients in mm along its axes."""
    grid = stack.grid
    lattice = grid.covering(grid.spacing.clip(settings.spacing_mm), margin=2)
    coefficients = torch.zeros(len(stack.images) - 1, grid.dim, *lattice.shape, device=device)
    for done, shrink in enumerate(SHRINKS, start=1):
        level = grid.resized(
            np.ceil(grid.extent / grid.spacing.clip(shrink * grid.spacing.min()) - 1e-3)
        )
        if shrink == 1 or level.size >= FEWEST_VOXELS:
            with torch.enable_grad():
                coefficients = _level(stack, level, lattice, coefficients, settings, device)
        progress("Deforming", done, len(SHRINKS))
    return lattice, coefficients.cpu()
