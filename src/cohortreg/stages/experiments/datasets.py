"""Write a data set: a sheet like any user's, with each case's truth in a folder apart."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cohortreg import layout
from cohortreg.config.runs import Settings
from cohortreg.data import brainweb, carotid
from cohortreg.data.misalign import misalign_group, random_ffd
from cohortreg.data.simulated import SimulatedSubject, Truth, subject_rng
from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.resample import resample
from cohortreg.io.nifti import image_to_nifti, write_nifti
from cohortreg.io.sheet import Sheet, Subject, read_sheet, write_sheet
from cohortreg.stages.inputs import read_inputs
from cohortreg.stages.prepare import stack_subject
from cohortreg.stages.simulation import LABELS, write_simulated
from cohortreg.stages.training_inputs import open_training_set
from cohortreg.stages.training_set import SPLITS, TrainingSet, check_complete, shuffled, split_of

Cases = Iterator[tuple[str, str, SimulatedSubject]]
"""Each case's name, split and content."""

TEST_SHARE, VALIDATION_SHARE = 0.2, 0.1


def _simulated(job: dict[str, Any]) -> Cases:
    """Cases are independent draws, so consecutive runs of them are random splits."""
    source = job["source"]
    splits = (split for split, n in zip(SPLITS, source["cases"], strict=True) for _ in range(n))
    for number, split in enumerate(splits):
        rng = subject_rng(job["seed"], name := f"case-{number + 1:03}")
        if source["source"] == "brainweb":
            yield name, split, brainweb.simulate_subject(Path(job["folder"]), number, rng)
        else:
            cluttered = source["source"] == "carotid-clinical"
            yield name, split, carotid.simulate_subject(tuple(source["shape"]), rng, cluttered)


def seeded_splits(subjects: list[Subject], seed: int) -> list[Subject]:
    """The sheet's own splits; where it names no test or validation subject, some are drawn."""
    subjects = [replace(s, split=str(split_of(s))) for s in shuffled(subjects, seed)]
    for split, share in (("test", TEST_SHARE), ("validation", VALIDATION_SHARE)):
        if all(subject.split != split for subject in subjects):
            free = [number for number, s in enumerate(subjects) if s.split == "train"]
            for number in free[: max(1, round(share * len(subjects)))]:
                subjects[number] = replace(subjects[number], split=split)
    if len({subject.split for subject in subjects}) < len(SPLITS):
        raise InputError("a data set needs a subject each for training, validation and test")
    return subjects


def _crop(labels: LabelMap, shape: list[int] | None) -> Grid:
    """Centred on the labelled structures, with axes in a file's order."""
    grid = labels.grid
    if shape is not None:
        if len(shape) != grid.dim:
            raise InputError(f"shape has {len(shape)} sizes, but {labels.source} is {grid.dim}D")
        marked = np.argwhere(labels.values)
        middle = (marked.min(0) + marked.max(0) + 1) // 2
        grid = grid.subgrid(middle - np.array(shape[::-1]) // 2, 1, shape[::-1])
    return grid.reversed()


def _from_sheet(job: dict[str, Any]) -> Cases:
    """Resample, normalise, crop and misalign. All copies of a subject stay in one split."""
    source = job["source"]
    sheet = read_sheet(Path(source["sheet"]))
    contrasts = sheet.reference_first(source["reference"], "config")
    check_complete(sheet.subjects, [*contrasts, "labels"], "fill in the sheet, or remove its row")
    subjects = seeded_splits(sheet.subjects, job["seed"])
    inputs, spacing = open_training_set(TrainingSet(contrasts, subjects, []), source["spacing_mm"])
    for subject in subjects:
        case, _ = read_inputs(inputs[subject.id], threads=1)
        stack, labels = stack_subject(case, spacing, Settings(linear=source["linear"]))
        scans = {
            layout.safe_name(name): Image((image / peak).clamp(0, 1).numpy(), stack.grid)
            for name, image, peak in zip(contrasts, stack.images, stack.peaks, strict=True)
        }
        grid = _crop(labels, source["shape"])
        if not source["misalign"]:
            cropped = {name: resample(scan, grid) for name, scan in scans.items()}
            yield (
                subject.folder,
                subject.split,
                SimulatedSubject(cropped, Truth(resample(labels, grid), {})),
            )
            continue
        for copy in range(source["copies"]):
            rng = subject_rng(job["seed"], name := f"{subject.folder[:90]}--{copy + 1}")
            field = grid, source["control_spacing_mm"], source["reach_mm"], rng
            ffds = [random_ffd(*field) for _ in scans]
            yield name, subject.split, misalign_group(scans, labels, grid, ffds)


def write_dataset(job: dict[str, Any], sheet: Path) -> None:
    cases = _from_sheet(job) if job["source"]["source"] == "sheet" else _simulated(job)
    subjects = []
    for name, split, case in cases:
        folder = sheet.parent / name
        shutil.rmtree(folder, ignore_errors=True)  # it may hold the truth of other contrasts
        files = write_simulated(folder, case) | {"labels": folder / f"reference.{LABELS}"}
        write_nifti(image_to_nifti(case.truth.labels), files["labels"])
        subjects.append(Subject(name, files, split))
    write_sheet(sheet, Sheet(list(case.scans), subjects))
