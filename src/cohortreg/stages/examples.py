"""Read a prepared folder of examples, one at a time."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from cohortreg import layout
from cohortreg.cohort import Cohort
from cohortreg.networks.batch import Answer, Example


@dataclass(frozen=True)
class OnDisk(Sequence[Example]):
    """Maps each example anew, so that memory does not grow with the cohort."""

    folder: Path
    names: list[str]
    answered: bool = False

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, number: Any) -> Any:
        stem = self.folder / self.names[number]
        found = json.loads(Path(f"{stem}.summary.json").read_bytes())
        images, classes = (np.load(f"{stem}.{kind}.npy", "r") for kind in ("images", "classes"))
        centres = np.transpose(np.unravel_index(found["centres"], classes.shape))
        answer = None
        if self.answered:
            with np.load(f"{stem}.answer.npz") as stored:
                answer = Answer(
                    stored["coefficients"], float(stored["size"]), float(stored["spacing"])
                )
        return Example(images, classes, found["structures"], found["counts"], centres, answer)


@dataclass(frozen=True)
class Examples:
    """A prepared folder.

    Attributes:
        key: changes with any subject's files.
        sha256: of those files, which are not named: a model may be shared.
    """

    cohort: Cohort
    training: OnDisk
    validation: OnDisk
    key: str
    sha256: list[str]

    @classmethod
    def load(cls, folder: Path) -> Self:
        found = json.loads((folder / layout.EXAMPLES).read_bytes())
        training, validation = (OnDisk(folder, found[s]) for s in ("training", "validation"))
        return cls(Cohort(**found["cohort"]), training, validation, found["key"], found["sha256"])
