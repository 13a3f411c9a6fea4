"""Check a training set's files from their headers, before any is read."""

import numpy as np

from cohortreg import layout
from cohortreg.errors import InputError, raise_together
from cohortreg.io.sheet import ANNOTATIONS, Subject
from cohortreg.stages.inputs import Inputs, check_working_size, in_plane_spacing, open_inputs
from cohortreg.stages.training_set import TrainingSet


def open_subject(subject: Subject, contrasts: list[str]) -> Inputs:
    reference, *moving = contrasts
    files = subject.files
    named = {layout.safe_name(name): files[name] for name in moving}
    return open_inputs(files[reference], named, **{k: files[k] for k in ANNOTATIONS if k in files})


def open_training_set(
    chosen: TrainingSet, spacing_mm: float | None
) -> tuple[dict[str, Inputs], list[float]]:
    """Each subject's files by its id, and the voxel size to work at: by default, the median."""
    inputs, problems = {}, []
    for subject in chosen.subjects:
        try:
            inputs[subject.id] = open_subject(subject, chosen.contrasts)
        except InputError as error:
            problems.append(str(error))
    raise_together(problems)
    spacings = {name: in_plane_spacing(opened.reference.grid) for name, opened in inputs.items()}
    flat = [name for name, spacing in spacings.items() if len(spacing) == 2]
    if 0 < len(flat) < len(inputs):
        raise InputError(f"subject {flat[0]} is 2D and others are 3D; a network learns one kind")
    median = np.median([spacings[subject.id] for subject in chosen.training], axis=0)
    spacing = [spacing_mm or round(float(step), 4) for step in median]
    for opened in inputs.values():
        check_working_size(opened, spacing)
    return inputs, spacing
