"""Score transforms against a known misalignment."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import torch

from cohortreg.geometry.image import LabelMap
from cohortreg.geometry.jacobian import jacobian
from cohortreg.geometry.resample import resample
from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.transforms import Transform

Score = tuple[str, str, float]
"""Structure, metric and value."""


@dataclass(frozen=True)
class Truth:
    """What a simulator knows.

    Attributes:
        labels: on the reference's grid.
        misalignments: for each moving scan, from its points to the reference points they show.
    """

    labels: LabelMap
    misalignments: Mapping[str, Transform]


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """In percent; NaN if both are empty."""
    total = first.sum() + second.sum()
    return float(200 * (first & second).sum() / total) if total else np.nan


def score(transforms: Mapping[str, Transform], truth: Truth) -> Iterator[Score]:
    """Error over the labelled voxels, folded voxels, and Dice over all pairs of contrasts."""
    labels, grid = truth.labels, truth.labels.grid
    inside = torch.from_numpy(labels.values > 0)
    points = grid_points(grid)
    maps, errors, folded = [labels.values], [], 0
    for name, transform in transforms.items():
        misalignment, displacement = truth.misalignments[name], transform.displacement(grid)
        returned = misalignment((points + displacement)[:, inside])
        errors.append(float((returned - points[:, inside]).square().sum(0).sqrt().mean()))
        folded += int((jacobian(displacement, grid) <= 0).sum())
        maps.append(resample(resample(labels, grid, misalignment), grid, transform).values)
    yield "all", "error_mm", float(np.mean(errors))
    yield "all", "folded_voxels", folded
    overlaps = {
        str(label): np.nanmean(
            [dice(a == label, b == label) for a, b in itertools.combinations(maps, 2)]
        )
        for label in np.unique(labels.values[labels.values > 0])
    }
    yield "all", "dice", float(np.mean(list(overlaps.values())))
    yield from ((label, "dice", float(value)) for label, value in overlaps.items())
