"""Simulated subjects, made from the ICBM152 T1 and tissue maps that nilearn bundles.

The T1 is the real template. T2 and PD are mixtures of the tissue maps. Every subject has the
template's anatomy under its own deformation.
"""

from functools import cache

import numpy as np
import torch
from nilearn import datasets
from scipy.ndimage import binary_fill_holes

from cohortreg.data.misalign import random_misalignment, smooth_noise
from cohortreg.data.simulated import SimulatedSubject, Truth
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import blur
from cohortreg.geometry.transforms import Dense

# Relative signal of cerebrospinal fluid, grey matter and white matter.
SIGNALS = {"T2": (1.0, 0.52, 0.36), "PD": (0.95, 0.86, 0.68)}
ANATOMY_MM, MISALIGNMENT_MM, RIGID = 2.0, 2.5, 6.0
NOISE, BIAS = 0.02, 0.07


@cache
def template(spacing_mm: float) -> tuple[dict[str, Image], list[Image]]:
    """Noise-free contrasts, and the shares of background and the three tissues."""
    t1 = datasets.load_mni152_template(resolution=1)
    grey = datasets.load_mni152_gm_template(resolution=1).get_fdata(dtype=np.float32)
    white = datasets.load_mni152_wm_template(resolution=1).get_fdata(dtype=np.float32)
    intensity = t1.get_fdata(dtype=np.float32)
    brain = binary_fill_holes(intensity > 0).astype(np.float32)
    tissues = np.stack([1 - grey - white, grey, white]).clip(0) * brain
    volumes = [intensity, *(np.tensordot(np.array(s, "f4"), tissues, 1) for s in SIGNALS.values())]
    fine = Grid(t1.shape, t1.affine)
    grid = fine.resized(np.round(fine.extent / spacing_mm))
    width = [0.4 * np.sqrt(spacing_mm**2 - 1)] * 3
    images = [
        Image(blur(torch.from_numpy(volume), width, grid.shape).numpy(), grid)
        for volume in (*volumes, 1 - brain, *tissues)
    ]
    return dict(zip(("T1", *SIGNALS), images, strict=False)), images[len(volumes) :]


def acquire(image: Image, rng: np.random.Generator) -> Image:
    """Add a bias field and Rician noise, and round as a scanner does."""
    signal = image.values * np.exp(BIAS * smooth_noise(image.grid, 45, rng))
    real, imaginary = NOISE * rng.standard_normal((2, *image.grid.shape), dtype=np.float32)
    return Image(np.rint(1000 * np.hypot(signal + real, imaginary)).astype(np.float32), image.grid)


def simulate_subject(spacing_mm: float, rng: np.random.Generator) -> SimulatedSubject:
    contrasts, shares = template(spacing_mm)
    grid = contrasts["T1"].grid
    anatomy = random_misalignment(grid, ANATOMY_MM, 0, rng)
    labels = np.argmax([resample(s, grid, anatomy).values for s in shares], axis=0)
    # Outside the template's field of view all shares are zero, and the first, background, wins.
    scans = {"T1": acquire(resample(contrasts["T1"], grid, anatomy), rng)}
    misalignments, points = {}, grid_points(grid)
    for name in SIGNALS:
        moved = misalignments[name] = random_misalignment(grid, MISALIGNMENT_MM, RIGID, rng)
        both = Dense(grid, anatomy(points + moved.vectors) - points, moved.linear)
        scans[name] = acquire(resample(contrasts[name], grid, both), rng)
    return SimulatedSubject(scans, Truth(LabelMap(labels.astype(np.uint8), grid), misalignments))
