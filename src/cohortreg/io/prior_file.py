"""A deformation prior's file."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cohortreg.cohort import contrast_of
from cohortreg.errors import raise_together
from cohortreg.frame import Frame
from cohortreg.io.archive import DESCRIPTION, open_archive, write_archive

KIND = "deformation prior"
INTENSITY = "intensity"
Arrays = Mapping[str, Mapping[str, np.ndarray]]
"""By part, which is a contrast's number or `INTENSITY`, and then by name."""


@dataclass(frozen=True)
class PriorFile:
    """What the file says about itself.

    Attributes:
        contrasts: the moving contrasts, each with a prior of its own. A lone one serves any scan.
        holds_linear: the fields were given whole, and no linear part was taken out of them.
        clusters: for each contrast, how many each level has.
        provenance: the settings, versions and seconds, and how many fields each contrast had.
    """

    frame: Frame
    contrasts: list[str]
    holds_linear: bool
    clusters: list[list[int]]
    provenance: dict[str, Any]

    def names_each(self, names: Sequence[str]) -> bool:
        return all(contrast_of(self.contrasts, name) for name in names)

    def choose(self, names: Sequence[str]) -> list[int]:
        """The number of each moving scan's prior."""
        if len(self.contrasts) == 1:
            return [0] * len(names)
        found = {name: contrast_of(self.contrasts, name) for name in names}
        raise_together(
            [
                f"{name}: is not a contrast of the prior, which has {', '.join(self.contrasts)}. "
                f"If it is one of those, say which, as in {self.contrasts[0]}=FILE"
                for name, contrast in found.items()
                if contrast is None
            ]
        )
        return [self.contrasts.index(str(found[name])) for name in names]


def write_prior_file(path: Path, described: PriorFile, parts: Arrays) -> None:
    arrays = {f"{part}/{name}": x for part, own in parts.items() for name, x in own.items()}
    write_archive(path, KIND, asdict(described), arrays)


def read_prior_file(path: Path) -> PriorFile:
    with open_archive(path, KIND) as (found, _):
        found["frame"] = Frame(**found["frame"])
        return PriorFile(**found)


def read_prior_arrays(path: Path) -> Arrays:
    parts: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    with open_archive(path, KIND) as (_, arrays):
        for key in set(arrays) - {DESCRIPTION}:
            part, name = key.split("/", 1)
            parts[part][name] = arrays[key]
    return dict(parts)
