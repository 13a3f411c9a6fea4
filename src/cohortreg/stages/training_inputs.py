"""Check a training set's files from their headers, before any is read."""

from collections.abc import Iterable, Sequence

import numpy as np

from cohortreg.config.methods import only_taught
from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import Subject
from cohortreg.stages.inputs import Inputs, check_working_size, in_plane_spacing, open_inputs
from cohortreg.stages.training_set import TrainingSet

# Unless it is told otherwise, pyramid-net sees larger scans with larger voxels: 2 mm for a head.
PYRAMID_VOXELS = 750_000


def open_subjects(subjects: Iterable[Subject], contrasts: list[str]) -> dict[str, Inputs]:
    """By id, with all their faults reported at once."""
    inputs, problems = {}, []
    for subject in subjects:
        try:
            inputs[subject.id] = open_inputs(**subject.sources(contrasts))
        except InputError as error:
            problems.append(str(error))
    raise_together(problems)
    return inputs


def open_training_set(
    chosen: TrainingSet, spacing_mm: float | None, methods: Sequence[str] = ()
) -> tuple[dict[str, Inputs], list[float]]:
    """Each subject's files by its id, and the voxel size to work at: by default, the median."""
    inputs = open_subjects(chosen.subjects, chosen.contrasts)
    spacings = {name: in_plane_spacing(opened.reference.grid) for name, opened in inputs.items()}
    flat = [name for name, spacing in spacings.items() if len(spacing) == 2]
    if 0 < len(flat) < len(inputs):
        raise InputError(f"subject {flat[0]} is 2D and others are 3D; a network learns one kind")
    median = np.median([spacings[subject.id] for subject in chosen.training], axis=0)
    if only_taught(methods):
        voxels = np.median([inputs[subject.id].reference.grid.size for subject in chosen.training])
        median = median.clip((median.prod() * voxels / PYRAMID_VOXELS) ** (1 / len(median)))
    spacing = [spacing_mm or round(float(step), 4) for step in median]
    for opened in inputs.values():
        check_working_size(opened, spacing)
    return inputs, spacing
