"""The synthetic experiment of Glocker et al. 2009: its cases, its prior and its scores."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cohortreg.config.learning import PriorLearning
from cohortreg.data import bone
from cohortreg.data.simulated import subject_rng
from cohortreg.evaluation.boundary import boundary_distance
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Transform
from cohortreg.io.nifti import image_to_nifti, write_nifti
from cohortreg.io.sheet import Sheet, Subject, read_sheet, write_sheet
from cohortreg.methods.prior_mean import load_priors
from cohortreg.stages.experiments.pairs import Fold, Trial, truth_file
from cohortreg.stages.learn_prior import observe_warps, write_prior
from cohortreg.stages.prior_sources import prior_subjects
from cohortreg.stages.simulation import read_transform, write_transform

TARGET, SOURCE = "target", "source"


def write_cases(job: dict[str, Any], sheet: Path) -> None:
    """Every condition has the same deformations. The sheet names those of the training cases."""
    source, subjects = job["source"], []
    write_nifti(image_to_nifti(bone.source()), shared := sheet.parent / f"{SOURCE}.nii.gz")
    for number in range(sum(source["cases"])):
        rng = subject_rng(job["seed"], name := f"case-{number + 1:03}")
        deformation, own = bone.random_deformation(rng), sheet.parent / name / f"{TARGET}.nii.gz"
        target = bone.target(deformation, source["noise"], source["corrupted"], rng)
        write_nifti(image_to_nifti(target), own)
        write_transform(deformation, bone.GRID, truth := truth_file(sheet, name))
        known = number < source["cases"][0]
        files = {TARGET: own, SOURCE: shared}
        subjects.append(
            Subject(name, files, "train" if known else "test", truth if known else None)
        )
    write_sheet(sheet, Sheet([TARGET, SOURCE], subjects))


def learn_priors(job: dict[str, Any], sheet_file: Path, output: Path) -> None:
    sheet, learning = read_sheet(sheet_file), PriorLearning(**job["prior"])
    warps = [s.warp for s in prior_subjects(sheet.subjects, sheet.contrasts) if s.warp]
    write_prior(observe_warps(warps, learning, "none"), learning, output)


def folds(sheet: Sheet, prior: Path, tuning_cases: int | None) -> list[Fold]:
    tuning, test = (
        [Trial(s, prior) for s in sheet.subjects if s.split == x] for x in ("train", "test")
    )
    return [Fold(tuning[:tuning_cases], test)]


def score(sheet: Path, subject: Subject, transform: Transform) -> dict[str, float]:
    """The first figure is the one to tune by. The field's error is a mean over the bone."""
    points = grid_points(bone.GRID)
    truth, found = (
        t.displacement(bone.GRID)
        for t in (read_transform(truth_file(sheet, subject.id)), transform)
    )
    right, warped = (bone.outline((points + shifts).numpy()) for shifts in (truth, found))
    error = (truth - found).norm(dim=0).numpy()[right < 0].mean()
    return {"abd": boundary_distance(right, warped), "error_mm": float(error)}


def prior_figures(prior: Path) -> Iterator[tuple[str, float]]:
    """How many clusters there are, and the share of all pairs of points that they treat rightly."""
    described, (learned,), _ = load_priors(prior)
    yield "clusters", described.clusters[0][-1]
    yield "learning_seconds", described.provenance["seconds"]
    if learned.mean.shape[1:] == bone.LATTICE.shape[::-1]:
        found, truth = learned.graphs[-1].centre_of, bone.true_clusters().T.ravel()
        yield "rand_index", float(np.mean((found[:, None] == found) == (truth[:, None] == truth)))
