"""A subject whose misalignment is known."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from cohortreg.geometry.image import Image, LabelMap
from cohortreg.geometry.resample import resample
from cohortreg.geometry.transforms import Transform


@dataclass(frozen=True)
class Truth:
    """What a simulator knows. Only evaluation may look.

    Attributes:
        labels: on the reference's grid.
        misalignments: for each moving scan, from its points to the reference points they show.
        drawn: the moving scans' own labels, from a simulator that draws them with the scans.
    """

    labels: LabelMap
    misalignments: Mapping[str, Transform]
    drawn: Mapping[str, LabelMap] = field(default_factory=dict)

    def moving_labels(self, name: str) -> LabelMap:
        if name in self.drawn:
            return self.drawn[name]
        return resample(self.labels, self.labels.grid, self.misalignments[name])


@dataclass(frozen=True)
class SimulatedSubject:
    """Scans by contrast, all on one grid, with the reference first."""

    scans: dict[str, Image]
    truth: Truth


def subject_rng(seed: int, name: str) -> np.random.Generator:
    """Seeded by name, so that a subject depends neither on the others nor on sharding."""
    return np.random.default_rng([seed, zlib.crc32(name.encode())])
