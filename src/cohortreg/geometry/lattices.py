"""Control lattices over a field of view, each twice as fine as the one before."""

import numpy as np

from cohortreg.errors import InputError
from cohortreg.geometry.grid import Grid

CONTROLS_ACROSS = 12
FEWEST_VOXELS_PER_CONTROL = 5
MOST_CONTROLS = 12_000


def finest_spacing(grid: Grid, spacing_mm: float | None = None) -> list[float]:
    """Along each axis; by default, about 16 mm for a head."""
    # The second keeps a wide, thin slab from getting a great many points.
    bounds = FEWEST_VOXELS_PER_CONTROL * min(grid.spacing), max(grid.extent) / (4 * CONTROLS_ACROSS)
    spacing = spacing_mm or max(grid.mean_extent / CONTROLS_ACROSS, *bounds)
    return [round(float(step), 6) for step in grid.spacing.clip(spacing)]


def lattice_shapes(grid: Grid, spacing: list[float], levels: int) -> list[list[int]]:
    """From the coarsest. The outermost control points lie on or past the edge."""
    cells = [grid.extent / spacing / 2**level for level in reversed(range(levels))]
    shapes = [(np.ceil(count - 1e-3).clip(1) + 1).astype(int).tolist() for count in cells]
    if (controls := int(np.prod(shapes[-1]))) > MOST_CONTROLS:
        raise InputError(
            f"control points {min(spacing):g} mm apart would be {controls:,}, past the limit of "
            f"{MOST_CONTROLS:,}; raise spacing_mm"
        )
    return shapes


def lattices(grid: Grid, spacing: list[float], shapes: list[list[int]]) -> list[Grid]:
    factors = 2 ** np.arange(len(shapes))[::-1]
    return [grid.centred(f * np.array(spacing), s) for f, s in zip(factors, shapes, strict=True)]
