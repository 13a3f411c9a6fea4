"""Check, from headers alone, that a subject has what its method needs."""

from pathlib import Path

from cohortreg import layout
from cohortreg.config import Settings
from cohortreg.errors import InputError
from cohortreg.io.model import model_for
from cohortreg.stages.inputs import Inputs, check_working_size, is_slice


def check_needs(inputs: Inputs, settings: Settings) -> None:
    reference = inputs.reference
    if settings.method == "joint-labels" and "labels" not in inputs.annotations:
        raise InputError(
            f"{reference.source}: joint-labels needs its labels; give them, or use joint"
        )
    if settings.model is None:
        return
    name = layout.image_name(reference.path) if reference.path else ""
    cohort = model_for(Path(settings.model), settings.method, name, list(inputs.moving)).cohort
    if cohort.dim != (dim := 2 if is_slice(reference.grid) else 3):
        raise InputError(
            f"{settings.model}: is a {cohort.dim}D model, but {reference.source} is {dim}D; "
            f"fit one on {dim}D scans"
        )
    check_working_size(inputs, cohort.spacing_mm)
