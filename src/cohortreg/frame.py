"""Where a deformation prior applies."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid
from cohortreg.geometry.lattices import finest_spacing, lattice_shapes, lattices

# Of the field of view's sides, and of its corners' places, as a share of those sides.
SIZE_TOLERANCE, PLACE_TOLERANCE = 0.05, 0.02


def same_size(first: Grid, second: Grid) -> bool:
    return first.dim == second.dim and np.allclose(first.extent, second.extent, SIZE_TOLERANCE)


def _same_place(first: Grid, second: Grid) -> bool:
    corners = (grid.centred(first.extent, [2] * grid.dim).corners for grid in (first, second))
    return bool(np.abs(next(corners) - next(corners)).max() < PLACE_TOLERANCE * first.extent.max())


def _sides(grid: Grid) -> str:
    return "×".join(f"{side:.0f}" for side in grid.extent[::-1]) + " mm"


@dataclass(frozen=True)
class Frame:
    """A field of view and its lattices. All grids here have canonical axes.

    Attributes:
        shape, affine: of the first grid that was learned from.
        fixed: all of them lay in one place, as in a template's space. If not, the lattices go
            wherever a reference's field of view is.
        spacing_mm: of the finest lattice.
        lattice_shapes: from the coarsest.
    """

    shape: list[int]
    affine: list[list[float]]
    fixed: bool
    spacing_mm: list[float]
    lattice_shapes: list[list[int]]

    @classmethod
    def of(cls, grids: Mapping[str, Grid], spacing_mm: float | None, levels: int) -> Self:
        """The frame that these grids share; each is keyed by its file."""
        (name, first), *others = grids.items()
        for source, grid in others:
            if not same_size(first, grid):
                raise InputError(
                    f"{source}: covers {_sides(grid)}, but {name} covers {_sides(first)}; "
                    "a deformation prior needs one field of view, so resample them to one space"
                )
        spacing, fixed = (
            finest_spacing(first, spacing_mm),
            all(_same_place(first, g) for _, g in others),
        )
        shapes = lattice_shapes(first, spacing, levels)
        return cls(list(first.shape), first.affine.tolist(), fixed, spacing, shapes)

    @property
    def grid(self) -> Grid:
        return Grid(tuple(self.shape), np.array(self.affine))

    def mismatch(self, grid: Grid) -> str:
        """Why a reference on this grid cannot use the prior; empty if it can."""
        if not same_size(self.grid, grid):
            return f"covers {_sides(grid)}, but the prior was learned over {_sides(self.grid)}"
        if self.fixed and not _same_place(self.grid, grid):
            return "does not lie where the scans that the prior was learned from all did"
        return ""

    def lattices(self, grid: Grid) -> list[Grid]:
        return lattices(self.grid if self.fixed else grid, self.spacing_mm, self.lattice_shapes)
