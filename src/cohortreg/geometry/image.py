"""Values on a grid. The type picks the interpolation."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid

MOST_STRUCTURES = 256


@dataclass(frozen=True, eq=False)
class Raster:
    """What images and label maps share.

    Attributes:
        source: what messages call it, usually its path.
        notes: what a user should know about how it was read.
    """

    values: np.ndarray
    grid: Grid
    source: str = "an image in memory"
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.values.shape != self.grid.shape:
            raise ValueError(f"values of shape {self.values.shape} on a grid of {self.grid.shape}")

    def canonical(self) -> Self:
        """A view whose axes run to superior, anterior and right, however the file was stored.

        That is the memory order of a usual NIfTI file, so most scans need no transposing.
        """
        values = self.values.transpose(self.grid.nearest_axes()[::-1])
        flipped = np.flip(values, tuple(np.flatnonzero(self.grid.backward())))
        return replace(self, values=flipped, grid=self.grid.canonical())


class Image(Raster):
    """float32 intensities, interpolated linearly. NaN and Inf mark missing voxels."""


class LabelMap(Raster):
    """Integer ids, resampled by nearest neighbour. A mask is a label map of 0 and 1."""

    def structures(self) -> np.ndarray:
        """The ids, for a method that models each of them."""
        ids = np.unique(self.values)
        if len(ids) > MOST_STRUCTURES:
            raise InputError(
                f"{self.source}: has {len(ids)} labels, past the limit of {MOST_STRUCTURES}; "
                "merge some, or check that it is a label map"
            )
        return ids
