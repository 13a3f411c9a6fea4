"""The real experiment of Glocker et al. 2009 (4.2): poor scans, registered between subjects.

All scans are brought to one grid in the template's space. Each pair is a subject's scan, held
still, and the template's. The registration of their good scans stands in for the truth.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from cohortreg.case import Case
from cohortreg.config.learning import PriorLearning
from cohortreg.config.methods import Mrf
from cohortreg.config.runs import Settings
from cohortreg.data.degrade import degraded
from cohortreg.data.simulated import subject_rng
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image
from cohortreg.geometry.resample import resample
from cohortreg.geometry.transforms import Linear, Transform
from cohortreg.io.images import open_image, read_scan
from cohortreg.io.nifti import image_to_nifti, write_nifti
from cohortreg.io.prior_file import read_prior_file
from cohortreg.io.sheet import Sheet, Subject, read_sheet, write_sheet
from cohortreg.methods import get_method
from cohortreg.progress import silent
from cohortreg.solvers.group import Group
from cohortreg.solvers.scan import Scan, shared_region
from cohortreg.solvers.stack import intensity_scale, smoothed
from cohortreg.stages.experiments.between_subjects import chosen_subjects
from cohortreg.stages.experiments.pairs import Fold, Trial, truth_file
from cohortreg.stages.inputs import read_inputs
from cohortreg.stages.learn_prior import observe_warps, write_prior
from cohortreg.stages.simulation import TRUTH, read_transform, write_transform
from cohortreg.stages.training_inputs import open_subjects

CPU = torch.device("cpu")
OWN, TEMPLATE = "own", "template"
GROUPS = 3
# Of a poor scan's typical intensity: the anatomy that it shows, and over which fields are scored.
SHOWN = 0.6


def good_file(sheet: Path, case: str) -> Path:
    return sheet.parent / case / TRUTH / "good.nii.gz"


def _register(fixed: Image, moving: Image, **settings: Any) -> Transform:
    group = Group(Case(fixed, {"moving": moving}), CPU)
    return get_method(settings["method"])(group, Settings(**settings), silent)[0]


def _placed(image: Image, grid: Grid, linear: np.ndarray) -> Image:
    image = image.canonical()
    return resample(smoothed(image, grid.moved(linear)), grid, Linear(linear), np.nan)


@torch.no_grad()
def write_cases(job: dict[str, Any], sheet: Path) -> None:
    source, written = job["source"], []
    contrasts, subjects = chosen_subjects(source)
    inputs = open_subjects(
        [replace(s, files={c: s.files[c] for c in contrasts}) for s in subjects], contrasts
    )
    for number, subject in enumerate(subjects):
        case, _ = read_inputs(inputs[subject.id], threads=1)
        good, (poor,) = case.reference, case.moving.values()
        # The rigid stage and the scored region are of the scan as acquired, whatever is done to it.
        rigid, affine = _register(good, poor, method="linear").linear, np.eye(good.grid.dim + 1)
        if number == 0:
            template, region = (
                good,
                shared_region(Scan(good, CPU).anatomy(), [Scan(poor, CPU)], [rigid]),
            )
            grid = region.covering(region.spacing.clip(source["spacing_mm"])).reversed()
        else:
            affine = _register(template, good, method="linear", linear="affine").linear
        zero, typical, _ = intensity_scale(poor)
        shown = _placed(poor, grid, rigid @ affine).values > zero + SHOWN * (typical - zero)
        if source["degrade"]:
            rng = subject_rng(job["seed"], subject.id)
            poor = degraded(
                poor,
                source["degrade"]["voxels"],
                source["degrade"]["noise"] * (typical - zero),
                rng,
            )
        good, file = _placed(good, grid, affine), sheet.parent / subject.folder / "poor.nii.gz"
        write_nifti(image_to_nifti(_placed(poor, grid, rigid @ affine)), file)
        write_nifti(image_to_nifti(good), good_file(sheet, subject.folder if number else "."))
        if number == 0:
            template_good, template_poor = good, file
            continue
        write_nifti(
            image_to_nifti(Image(shown.astype("f4"), grid)), _shown_file(sheet, subject.folder)
        )
        teacher = {"method": "mrf", "linear": "none", "mrf": Mrf(**source["teacher"])}
        write_transform(
            _register(good, template_good, **teacher),
            grid,
            truth := truth_file(sheet, subject.folder),
        )
        written.append(Subject(subject.folder, {OWN: file, TEMPLATE: template_poor}, warp=truth))
    write_sheet(sheet, Sheet([OWN, TEMPLATE], written))


def _shown_file(sheet: Path, case: str) -> Path:
    return sheet.parent / case / TRUTH / "shown.nii.gz"


def _plan(count: int, tuning_cases: int | None) -> Iterator[tuple[list[int], list[int]]]:
    """Each group of subjects, and the subjects outside it that choose its settings."""
    for group in range(GROUPS):
        others = [n for n in range(count) if n % GROUPS != group]
        turned = others[group * len(others) // GROUPS :] + others
        yield list(range(group, count, GROUPS)), turned[: min(tuning_cases or count, len(others))]


def _without(prior: Path, left_out: list[int]) -> Path:
    """The file of the prior that never saw these rows of the sheet."""
    return prior.with_name(
        f"without-{left_out[0] + 1}{f'-and-group-{left_out[1] + 1}' if left_out[1:] else ''}.npz"
    )


def learn_priors(job: dict[str, Any], sheet_file: Path, output: Path) -> None:
    """One for each subject that is left out, and for tuning, without a whole group as well."""
    subjects, learning = read_sheet(sheet_file).subjects, PriorLearning(**job["prior"])
    observed = observe_warps([s.warp for s in subjects if s.warp], learning, "none")
    ((name, fields),) = observed.fields.items()
    for group, tuning in _plan(len(subjects), job["cases"]):
        for left_out in itertools.chain(([n] for n in group), ([n, *group] for n in tuning)):
            kept = [field for number, field in enumerate(fields) if number not in left_out]
            write_prior(
                replace(observed, fields={name: kept}), learning, _without(output, left_out)
            )
    write_prior(observed, learning, output)


def folds(sheet: Sheet, prior: Path, tuning_cases: int | None) -> list[Fold]:
    return [
        Fold(
            [Trial(sheet.subjects[n], _without(prior, [n, *group])) for n in tuning],
            [Trial(sheet.subjects[n], _without(prior, [n])) for n in group],
        )
        for group, tuning in _plan(len(sheet.subjects), tuning_cases)
    ]


def good_pair(sheet: Path, case: str, transform: Transform) -> tuple[Image, Image, np.ndarray]:
    """The subject's good scan, the template's through a transform, and the region to score."""
    own, template = (read_scan(open_image(good_file(sheet, name))) for name in (case, "."))
    warped = resample(template, own.grid, transform, np.nan)
    shown = read_scan(open_image(_shown_file(sheet, case))).values > 0
    return own, warped, shown & np.isfinite(own.values)


def score(sheet: Path, subject: Subject, transform: Transform) -> dict[str, float]:
    """The first figure is the one to tune by. The second owes nothing to the teacher."""
    truth, (own, warped, shown) = (
        read_transform(truth_file(sheet, subject.id)),
        good_pair(sheet, subject.id, transform),
    )
    errors = (truth.vectors - transform.displacement(truth.grid)).norm(dim=0).numpy()
    both = shown & np.isfinite(warped.values)
    return {
        "error_mm": float(errors[shown].mean()),
        "good_ncc": float(np.corrcoef(own.values[both], warped.values[both])[0, 1]),
    }


def prior_figures(prior: Path) -> Iterator[tuple[str, float]]:
    described = read_prior_file(prior)
    yield "clusters", described.clusters[0][-1]
    yield "learning_seconds", described.provenance["seconds"]
