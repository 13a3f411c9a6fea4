"""Learn a deformation prior, from warp files or from registrations made here."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from cohortreg import layout
from cohortreg.config.learning import PriorLearning
from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.frame import Frame
from cohortreg.geometry.bspline import fitting_coefficients
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.nearest_linear import nearest_linear
from cohortreg.geometry.sampling import along_grid, grid_points, to_world
from cohortreg.geometry.transforms import Dense, Transform
from cohortreg.io.nifti import warp_grid
from cohortreg.io.prior_file import INTENSITY, PriorFile, write_prior_file
from cohortreg.io.sheet import Subject
from cohortreg.methods import get_method
from cohortreg.mrf.prior import DeformationPrior
from cohortreg.progress import Progress, silent
from cohortreg.similarity.mixture import IntensityPrior
from cohortreg.solvers.group import Group
from cohortreg.solvers.patches import Probe
from cohortreg.solvers.scan import Structures
from cohortreg.stages.align import choose_device, flatten_case
from cohortreg.stages.inputs import read_inputs, solved_grid
from cohortreg.stages.register import versions
from cohortreg.stages.simulation import read_transform
from cohortreg.stages.training_inputs import open_subjects

SAMPLES_PER_CONTROL = 8
INTENSITY_SAMPLES_ACROSS = 64


def control_shifts(transform: Transform, frame: Frame, grid: Grid) -> list[Tensor]:
    """For each level, the (d, *lattice.shape) spline nearest to the deformation over `grid`."""
    lattices = frame.lattices(grid)
    step = grid.spacing.clip(lattices[-1].spacing / SAMPLES_PER_CONTROL)
    counts = np.ceil(grid.extent / step - 1e-3)
    samples = lattices[-1].centred(grid.extent / counts, counts)
    shifts = along_grid(transform.deformation(samples), samples)
    return [fitting_coefficients(shifts, lattice, samples) for lattice in lattices]


@dataclass
class Observed:
    """All that a prior is learned from.

    Attributes:
        fields: by contrast, each subject's `control_shifts`.
        intensities: by label, over all contrasts of the aligned subjects that have labels.
    """

    frame: Frame
    holds_linear: bool
    fields: dict[str, list[list[Tensor]]]
    intensities: dict[int, IntensityPrior] = field(default_factory=dict)


def _read_field(path: Path) -> Dense:
    transform = read_transform(path)
    if not transform.vectors.isfinite().all():
        raise InputError(f"{path}: holds NaN or infinite displacements; mend it, or leave it out")
    if 1 not in transform.grid.shape:
        return transform
    thin, flat = transform.grid.shape.index(1), solved_grid(transform.grid, canonical=False)
    axes = [axis for axis in range(3) if axis != thin]
    within = along_grid(transform.vectors, transform.grid).squeeze(1 + thin)[axes]
    return Dense(flat, to_world(within, flat), np.eye(3))


def observe_warps(
    files: Sequence[Path], learning: PriorLearning, linear: str, progress: Progress = silent
) -> Observed:
    """The fields are taken whole, unless some hold a linear part that would dwarf the rest."""
    grids = {str(file): solved_grid(warp_grid(file)) for file in files}
    frame = Frame.of(grids, learning.spacing_mm, learning.levels)
    whole, without, largest = [], [], 0.0
    for done, file in enumerate(files, start=1):
        transform, grid = _read_field(file), grids[str(file)]
        whole.append(control_shifts(transform, frame, grid))
        if linear != "none":
            part = nearest_linear(transform, grid, linear)
            without.append(
                control_shifts(Dense(transform.grid, transform.vectors, part), frame, grid)
            )
            largest = max(largest, float((whole[-1][-1] - without[-1][-1]).norm(dim=0).mean()))
        progress("Reading warps", done, len(files))
    holds_linear = largest < min(frame.spacing_mm)
    return Observed(frame, holds_linear, {"warp": whole if holds_linear else without})


def _intensities(group: Group, transforms: Sequence[Transform]) -> dict[int, IntensityPrior]:
    assert group.case.labels is not None
    region = group.scans[0].anatomy()
    grid = region.covering(region.spacing.clip(region.mean_extent / INTENSITY_SAMPLES_ACROSS))
    points, same = grid_points(grid).flatten(2), np.eye(grid.dim + 1)
    places = [points, *(transform(points) for transform in transforms)]
    probes = (Probe(scan.blurred(np.zeros(grid.dim), 0), slopes=False) for scan in group.scans)
    values, weights = zip(
        *(p.sample(x.to(p.device), same) for p, x in zip(probes, places, strict=True)), strict=True
    )
    membership = Structures(group.case.labels, group.device).at(points.to(group.device))
    counted = (membership * torch.stack(weights).prod(0)).flatten(1).cpu()
    found = IntensityPrior.of(torch.stack(values).flatten(1).cpu(), counted)
    labels = group.case.labels.structures().tolist()
    return {label: found.structure(number) for number, label in enumerate(labels)}


def observe_registrations(
    subjects: Sequence[Subject],
    contrasts: list[str],
    learning: PriorLearning,
    settings: Settings,
    progress: Progress = silent,
) -> Observed:
    inputs = open_subjects(subjects, contrasts)
    grids = {x.reference.source: solved_grid(x.reference.grid) for x in inputs.values()}
    frame = Frame.of(grids, learning.spacing_mm, learning.levels)
    observed = Observed(frame, holds_linear=False, fields={name: [] for name in contrasts[1:]})
    for done, subject in enumerate(subjects, start=1):
        case, _ = read_inputs(inputs[subject.id], settings.threads or 1)
        case = flatten_case(case)[0] if 1 in case.reference.grid.shape else case
        group, grid = Group(case, choose_device(settings.device)), case.reference.grid.canonical()
        transforms = get_method(learning.teacher)(group, settings, silent)
        present = (contrast for contrast in contrasts[1:] if contrast in subject.files)
        for contrast, transform in zip(present, transforms, strict=True):
            observed.fields[contrast].append(control_shifts(transform, observed.frame, grid))
        if case.labels is not None and len(transforms) == len(contrasts) - 1:
            for label, own in _intensities(group, transforms).items():
                known = observed.intensities.get(label)
                observed.intensities[label] = known + own if known else own
        progress("Registering", done, len(subjects))
    return observed


def write_prior(observed: Observed, learning: PriorLearning, output: Path) -> PriorFile:
    start, frame = time.monotonic(), observed.frame
    priors = [
        DeformationPrior.learn(
            [torch.stack(level) for level in zip(*fields, strict=True)],
            frame.lattices(frame.grid),
            learning.penalty,
        )
        for fields in observed.fields.values()
    ]
    parts: dict[str, Mapping[str, np.ndarray]] = {str(n): p.arrays() for n, p in enumerate(priors)}
    if len(seen := [p for p in observed.intensities.values() if p.counts > 0]) > 1:
        names = vars(seen[0])
        parts[INTENSITY] = {x: torch.cat([getattr(p, x) for p in seen]).numpy() for x in names}
    provenance = {
        "settings": learning.model_dump(),
        "fields": [len(fields) for fields in observed.fields.values()],
        "seconds": round(time.monotonic() - start, 2),
        "versions": versions("mrf-prior"),
    }
    clusters = [[len(np.unique(graph.centre_of)) for graph in prior.graphs] for prior in priors]
    described = PriorFile(frame, [*observed.fields], observed.holds_linear, clusters, provenance)
    write_prior_file(output, described, parts)
    return described


def learn_deformations(
    subjects: Sequence[Subject],
    contrasts: list[str],
    learning: PriorLearning,
    settings: Settings,
    output: Path,
    progress: Progress = silent,
) -> PriorFile:
    """From the subjects of `prior_subjects`; also draws the clusters beside the file."""
    from cohortreg.report.clusters import draw_clusters

    if warps := [subject.warp for subject in subjects if subject.warp]:
        observed = observe_warps(warps, learning, settings.linear, progress)
    else:
        observed = observe_registrations(subjects, contrasts, learning, settings, progress)
    progress("Learning", 0, 1)
    described = write_prior(observed, learning, output)
    progress("Learning", 1, 1)
    draw_clusters(output, [layout.clusters_file(output)])
    return described
