"""Write a simulated subject with its truth, and score warp files against that truth."""

import zlib
from pathlib import Path

import numpy as np
import torch

from cohortreg import layout
from cohortreg.config import Demo
from cohortreg.evaluation.truth import Score, Truth, score
from cohortreg.geometry.transforms import Dense
from cohortreg.io.images import open_image, read_labels
from cohortreg.io.nifti import image_to_nifti, read_warp, warp_to_nifti, write_nifti

TRUTH = "truth"
LABELS = "labels.nii.gz"


def write_subject(folder: Path, demo: Demo) -> None:
    """The seed comes from the folder's name, so a subject does not depend on the others."""
    from cohortreg.data.icbm import simulate_subject  # nilearn is slow to import

    rng = np.random.default_rng([demo.seed, zlib.crc32(folder.name.encode())])
    subject = simulate_subject(demo.spacing_mm, rng)
    write_nifti(image_to_nifti(subject.labels), folder / TRUTH / LABELS)
    for name, moved in subject.misalignments.items():
        warp = warp_to_nifti(moved.displacement(moved.grid.reversed()).numpy(), moved.grid)
        write_nifti(warp, folder / TRUTH / layout.warp_file(name))
    for name, scan in subject.scans.items():
        write_nifti(image_to_nifti(scan), folder / f"{name}.nii.gz")


def score_warps(result: Path, subject: Path) -> list[Score]:
    """Score any tool's folder of `NAME_warp.nii.gz` files."""

    def read(path: Path) -> Dense:
        vectors, grid = read_warp(path)
        return Dense(grid, torch.from_numpy(vectors), np.eye(grid.dim + 1))

    files = sorted((subject / TRUTH).glob(layout.warp_file("*")))
    labels = read_labels(open_image(subject / TRUTH / LABELS))
    truth = Truth(labels, {file.name: read(file) for file in files})
    return list(score({file.name: read(result / file.name) for file in files}, truth))
