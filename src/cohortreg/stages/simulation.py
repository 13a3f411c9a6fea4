"""Write a simulated subject with its truth apart, and score warp files against that truth."""

from pathlib import Path

import numpy as np
import torch

from cohortreg import layout
from cohortreg.config.runs import Demo
from cohortreg.data.simulated import SimulatedSubject, Truth, subject_rng
from cohortreg.evaluation.truth import Score, score
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import LabelMap
from cohortreg.geometry.transforms import Dense, Transform
from cohortreg.io.images import open_image, read_labels
from cohortreg.io.nifti import image_to_nifti, read_warp, warp_to_nifti, write_nifti

TRUTH = "truth"
LABELS = "labels.nii.gz"


def write_transform(transform: Transform, grid: Grid, path: Path) -> None:
    write_nifti(warp_to_nifti(transform.displacement(grid.reversed()).numpy(), grid), path)


def read_transform(path: Path) -> Dense:
    vectors, grid = read_warp(path)
    return Dense(grid, torch.from_numpy(vectors), np.eye(grid.dim + 1))


def write_simulated(folder: Path, subject: SimulatedSubject) -> dict[str, Path]:
    """Returns each scan's file."""
    truth = subject.truth
    if truth.misalignments:
        write_nifti(image_to_nifti(truth.labels), folder / TRUTH / LABELS)
    for name, moved in truth.misalignments.items():
        write_transform(moved, truth.labels.grid, folder / TRUTH / layout.warp_file(name))
    for name, labels in truth.drawn.items():
        write_nifti(image_to_nifti(labels), folder / TRUTH / f"{name}_{LABELS}")
    files = {name: folder / f"{name}.nii.gz" for name in subject.scans}
    for name, scan in subject.scans.items():
        write_nifti(image_to_nifti(scan), files[name])
    return files


def write_subject(folder: Path, demo: Demo) -> None:
    from cohortreg.data.icbm import simulate_subject  # nilearn is slow to import

    write_simulated(folder, simulate_subject(demo.spacing_mm, subject_rng(demo.seed, folder.name)))


def read_truth(subject: Path) -> Truth:
    def ending(suffix: str) -> dict[str, Path]:
        files = sorted((subject / TRUTH).glob(f"*{suffix}"))
        return {file.name.removesuffix(suffix): file for file in files}

    def labels(path: Path) -> LabelMap:
        return read_labels(open_image(path))

    return Truth(
        labels(subject / TRUTH / LABELS),
        {name: read_transform(file) for name, file in ending(layout.warp_file("")).items()},
        {name: labels(file) for name, file in ending(f"_{LABELS}").items()},
    )


def score_warps(result: Path, subject: Path, surfaces: bool = False) -> list[Score]:
    """Score any tool's folder of `NAME_warp.nii.gz` files."""
    truth = read_truth(subject)
    found = {name: read_transform(result / layout.warp_file(name)) for name in truth.misalignments}
    return list(score(found, truth, surfaces))
