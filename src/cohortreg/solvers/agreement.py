"""Judge a pose by its edges."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cohortreg.geometry.sampling import grid_points
from cohortreg.similarity.edges import edge_agreement
from cohortreg.solvers.patches import Probe
from cohortreg.solvers.scan import FOREGROUND, Scan, size_of

VOXELS_ACROSS = {2: 96, 3: 48}


@dataclass(frozen=True)
class Agreement:
    """How well a pose fits.

    Attributes:
        edges: correlation of edge directions where the scans overlap; 0 by chance.
        overlap: the share of the reference's anatomy inside the moving field of view.
        shared: where on the judge's grid that is.
    """

    edges: float
    overlap: float
    shared: Tensor

    @property
    def merit(self) -> float:
        """For ranking poses: a small overlap reaches a good correlation more easily by chance."""
        return self.edges * self.overlap**0.3


class Judge:
    """Scores transforms of one moving scan.

    Attributes:
        grid: the points that it looks at.
    """

    def __init__(self, reference: Scan, moving: Scan) -> None:
        region = reference.anatomy()
        spacing = size_of(region) / VOXELS_ACROSS[region.dim]
        variance = np.full(region.dim, (0.5 * spacing) ** 2)
        fixed, self._moving = (Probe(s.blurred(variance, spacing / 2)) for s in (reference, moving))
        self.grid = region.resized(np.ceil(region.extent / region.spacing.clip(spacing) - 1e-3))
        self._points = grid_points(self.grid, reference.device)
        values, self._slopes, weights = fixed.sample_grid(self._points, np.eye(region.dim + 1))
        self._weights = weights * (values > FOREGROUND / 2)

    def __call__(self, linear: np.ndarray, deformation: Tensor | None = None) -> Agreement:
        """Score `x -> linear(x + deformation)`, with a (d, *grid.shape) deformation."""
        points = self._points if deformation is None else self._points + deformation
        _, slopes, weights = self._moving.sample_grid(points, linear)
        weights = weights * self._weights
        overlap = float(weights.sum() / (self._weights.sum() + 1e-9))
        return Agreement(edge_agreement(self._slopes, slopes, weights), overlap, weights > 0.5)
