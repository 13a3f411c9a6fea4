"""A trained network's file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohortreg.cohort import Cohort, contrast_of
from cohortreg.config.learning import Training
from cohortreg.config.methods import NEED_EVERY_CONTRAST
from cohortreg.errors import InputError
from cohortreg.io.archive import DESCRIPTION, open_archive, write_archive

KIND = "model"


@dataclass(frozen=True)
class Model:
    """What a model file says about itself.

    Attributes:
        history: for each check, the `step` and the `training` and `validation` losses.
        undertrained: the validation loss was still falling when training ended.
        provenance: versions, the device, the number of subjects and their files' checksums.
    """

    method: str
    cohort: Cohort
    training: Training
    history: list[dict[str, float]]
    undertrained: bool
    provenance: dict[str, Any]

    @property
    def steps(self) -> int:
        return int(self.history[-1]["step"])

    @property
    def best_step(self) -> int:
        return int(min(self.history, key=lambda check: check["validation"])["step"])


def write_model(path: Path, model: Model, weights: Mapping[str, np.ndarray]) -> None:
    write_archive(path, KIND, asdict(model) | {"training": model.training.model_dump()}, weights)


def read_model(path: Path) -> Model:
    with open_archive(path, KIND) as (found, _):
        found.update(cohort=Cohort(**found["cohort"]), training=Training(**found["training"]))
        return Model(**found)


def model_for(path: Path, method: str, reference: str, moving: Sequence[str]) -> Model:
    """Read a model, and refuse it unless it suits this method and scans of these names."""
    model = read_model(path)
    if model.method != method:
        raise InputError(f"{path}: is a {model.method} model; use that method")
    # A reference may be called anything. Only the name of another contrast is surely a mistake.
    own = model.cohort.contrasts[0]
    if (named := contrast_of(model.cohort.contrasts, reference)) not in (None, own):
        raise InputError(f"{reference}: is named as a {named}, but the model's reference is {own}")
    model.cohort.channels(moving, complete=method in NEED_EVERY_CONTRAST)
    return model


def read_weights(path: Path) -> dict[str, np.ndarray]:
    with open_archive(path, KIND) as (_, arrays):
        return {name: arrays[name] for name in arrays if name != DESCRIPTION}
