"""Align prepared examples with `joint`, whose answers `pyramid-net` then learns from."""

import json
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from cohortreg.case import Case
from cohortreg.geometry.bspline import interpolating_coefficients
from cohortreg.geometry.grid import Grid, homogeneous
from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.sampling import transform_points
from cohortreg.io.atomic import atomic_file
from cohortreg.networks.batch import UNCOUNTED, Example
from cohortreg.networks.lessons import ANSWER_STRIDE, describe
from cohortreg.progress import Progress
from cohortreg.solvers.deformable import deform
from cohortreg.solvers.group import Group
from cohortreg.solvers.scan import Structures
from cohortreg.stages.examples import Examples, OnDisk
from cohortreg.stages.plan import REVISIONS, digest
from cohortreg.stages.prepare import ANATOMY
from cohortreg.stages.training_set import taught_counts


def _align(example: Example, spacing: list[float], device: torch.device) -> np.ndarray:
    """(moving, d, *lattice) spline coefficients in voxels; with labels, those of `joint-labels`."""
    dim = len(spacing)
    grid = Grid(example.classes.shape, homogeneous(np.diag(spacing)[::-1]))
    reference, *moving = (Image(np.array(image, np.float32), grid) for image in example.images)
    classes = np.array(example.classes)
    counted = classes != UNCOUNTED
    mask = None if counted.all() else LabelMap(counted.astype(np.uint8), grid)
    case = Case(reference, {str(n): image for n, image in enumerate(moving)}, mask=mask)
    group = Group(case, device)
    labels = Structures(LabelMap(classes, grid), device) if len(example.structures) > 1 else None
    splines = deform(group.scans, [np.eye(dim + 1)] * len(moving), structures=labels)
    nodes = grid.subgrid(0, ANSWER_STRIDE, np.array(grid.shape) // ANSWER_STRIDE + 2)
    to_voxels = homogeneous(grid.world_to_index[:-1, :-1])
    shifts = [transform_points(to_voxels, spline.displacement(nodes)) for spline in splines]
    return torch.stack([interpolating_coefficients(shift) for shift in shifts]).numpy()


def _anatomy(example: Example, shape: tuple[int, ...]) -> np.ndarray:
    """The control points in labelled structures; without those, in any anatomy; or else all."""
    nodes = (slice(None, None, ANSWER_STRIDE),) * len(shape)
    classes, marked = example.classes[nodes], np.array(example.structures) != 0
    choices = marked[classes], example.images[0][nodes] > ANATOMY
    shown = [found for choice in choices if (found := choice & (classes != UNCOUNTED)).any()]
    anatomy = np.zeros(shape, bool)
    anatomy[*map(slice, classes.shape)] = shown[0] if shown else True
    return anatomy


def _taught(stored: OnDisk, number: int, spacing: list[float], device: torch.device) -> float:
    """Store a subject's answer unless it is there, and return the seconds that it took."""
    stem = stored.folder / stored.names[number]
    source = json.loads(Path(f"{stem}.summary.json").read_bytes())["key"]
    key = digest([source, REVISIONS["joint"], REVISIONS["joint-labels"]])
    if (path := Path(f"{stem}.answer.npz")).exists():
        with np.load(path) as known:
            if known["key"] == key:
                return float(known["seconds"])
    start, example = time.monotonic(), stored[number]
    coefficients = _align(example, spacing, device)
    answer = describe(coefficients, _anatomy(example, coefficients.shape[2:]))
    with atomic_file(path) as partial:
        np.savez(partial, key=key, seconds=(seconds := time.monotonic() - start), **vars(answer))
    return seconds


def teach(
    examples: Examples, subjects: int, device: torch.device, progress: Progress
) -> tuple[Examples, float]:
    """So many of the examples at most, each with its answer; and the seconds that `joint` took."""
    counts = taught_counts(subjects)
    training, validation = (
        OnDisk(stored.folder, stored.names[:count])
        for stored, count in zip((examples.training, examples.validation), counts, strict=True)
    )
    jobs = [(stored, n) for stored in (training, validation) for n in range(len(stored))]
    seconds = 0.0
    for done, job in enumerate(jobs, start=1):
        seconds += _taught(*job, examples.cohort.spacing_mm, device)
        progress("Aligning with joint", done, len(jobs))
    training, validation = (replace(stored, answered=True) for stored in (training, validation))
    return replace(examples, training=training, validation=validation), seconds
