"""Check, from headers alone, that a subject has what its method needs."""

from pathlib import Path

from cohortreg import layout
from cohortreg.config.methods import PRIORS
from cohortreg.config.runs import Settings
from cohortreg.errors import InputError
from cohortreg.io.model import Model, model_for
from cohortreg.io.prior_file import PriorFile, read_prior_file
from cohortreg.stages.inputs import Inputs, check_working_size, is_slice, solved_grid


def learned_for(path: Path, method: str, reference: str, moving: list[str]) -> Model | PriorFile:
    """Read what `fit` wrote, and refuse it unless it suits this method and scans of these names."""
    if method not in PRIORS:
        return model_for(path, method, reference, moving)
    described = read_prior_file(path)
    described.choose(moving)
    return described


def check_needs(inputs: Inputs, settings: Settings) -> None:
    reference = inputs.reference
    if settings.method == "joint-labels" and "labels" not in inputs.annotations:
        raise InputError(
            f"{reference.source}: joint-labels needs its labels; give them, or use joint"
        )
    if settings.model is None:
        return
    name = layout.image_name(reference.path) if reference.path else ""
    learned = learned_for(Path(settings.model), settings.method, name, list(inputs.moving))
    own = learned.cohort.dim if isinstance(learned, Model) else len(learned.frame.shape)
    if own != (dim := 2 if is_slice(reference.grid) else 3):
        raise InputError(
            f"{settings.model}: is a {own}D model, but {reference.source} is {dim}D; "
            f"fit one on {dim}D scans"
        )
    if isinstance(learned, Model):
        check_working_size(inputs, learned.cohort.spacing_mm)
    elif mismatch := learned.frame.mismatch(solved_grid(reference.grid)):
        raise InputError(
            f"{reference.source}: {mismatch}; resample it to their space, or fit a prior for it"
        )
