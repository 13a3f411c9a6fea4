"""`syn`: ANTs' linear stage and SyN with Mattes mutual information, pair by pair."""

import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.geometry.grid import homogeneous
from cohortreg.geometry.image import Raster
from cohortreg.geometry.transforms import Dense
from cohortreg.io import lps
from cohortreg.io.nifti import read_warp
from cohortreg.progress import Progress
from cohortreg.solvers.group import Group

# ITK reads this once, as it is imported.
os.environ["ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS"] = str(torch.get_num_threads())
import ants

FEWEST_SLICES = 4


def to_ants(raster: Raster) -> Any:
    origin, spacing, direction = lps.itk_geometry(raster.grid)
    values = np.nan_to_num(raster.values.astype(np.float32), nan=0, posinf=0, neginf=0)
    return ants.from_numpy(values, tuple(origin), tuple(spacing), direction)


def read_matrix(path: str, dim: int) -> np.ndarray:
    """An ITK linear transform file as a homogeneous RAS matrix."""
    transform = ants.read_transform(path)
    origin, *ends = (np.array(transform.apply_to_point(p)) for p in 100 * np.eye(dim + 1, dim, -1))
    return lps.flip_matrix(homogeneous((np.array(ends) - origin).T / 100, origin))


def register(group: Group, settings: Settings, progress: Progress) -> list[Dense]:
    case = group.case
    fixed, dim = to_ants(case.reference), case.reference.grid.dim
    mask = None if case.mask is None else to_ants(case.mask)
    for image in (case.reference, *case.moving.values()):
        if min(image.grid.shape) < FEWEST_SLICES:
            raise InputError(
                f"{image.source}: ANTs needs {FEWEST_SLICES} slices or more; use the joint method"
            )
    ants.config.set_ants_deterministic(False, seed_value=settings.syn.seed)
    transforms, options = [], settings.syn.model_dump(exclude={"seed"})
    for done, image in enumerate(case.moving.values()):
        progress("Running ANTs", done, len(case.moving))
        moving, linear = to_ants(image), np.eye(dim + 1)
        with tempfile.TemporaryDirectory() as scratch:
            start: str | list[str] = "identity"
            if settings.linear != "none":
                kind = settings.linear.capitalize()
                found = ants.registration(fixed, moving, kind, mask=mask, outprefix=f"{scratch}/l")
                start = found["fwdtransforms"]
                linear = read_matrix(start[0], dim)
            found = ants.registration(
                fixed, moving, "SyNOnly", start, mask=mask, outprefix=f"{scratch}/s", **options
            )
            total = ants.apply_transforms(
                fixed, moving, found["fwdtransforms"], compose=f"{scratch}/t"
            )
            vectors, _ = read_warp(Path(total))
        transforms.append(Dense(case.reference.grid, torch.from_numpy(vectors), linear))
    progress("Running ANTs", len(transforms), len(transforms))
    return transforms
