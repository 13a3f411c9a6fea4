"""Judge a transform by how well edges meet."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import blur
from cohortreg.similarity.edges import edge_agreement
from cohortreg.solvers.patches import Probe
from cohortreg.solvers.scan import FOREGROUND, Scan, size_of

VOXELS_ACROSS = {2: 96, 3: 48}
# In the judge's voxels: structure broader than this is left out of the detail.
BROAD = {2: 2.5, 3: 1.3}


@dataclass(frozen=True)
class Agreement:
    """How well a transform fits. Correlations are 0 by chance and 1 at best.

    Attributes:
        edges: correlation of edge directions where the scans overlap.
        detail: the same for fine structure away from the outline. Any two heads share their
            outline; only one person's share this.
        overlap: the share of the reference's anatomy inside the moving field of view.
        shared: where on the judge's grid that is.
    """

    edges: float
    detail: float
    overlap: float
    shared: Tensor

    @property
    def certainty(self) -> float:
        """The detail, marked down for a small overlap, where chance does better."""
        return self.detail * self.overlap**0.3

    @property
    def merit(self) -> float:
        """For ranking poses, of which none may yet be close enough for detail to meet."""
        return self.certainty + self.edges * self.overlap**0.3


class Judge:
    """Scores transforms of one moving scan.

    Attributes:
        grid: the points that it looks at.
    """

    def __init__(self, reference: Scan, moving: Scan, fineness: float = 1.0) -> None:
        region = reference.anatomy()
        spacing = size_of(region) / VOXELS_ACROSS[region.dim] / fineness
        # Detail that one of the scans is too coarse to hold cannot count against it.
        spacing = max(spacing, *(scan.grid.spacing.min() for scan in (reference, moving)))
        variance = np.full(region.dim, (0.5 * spacing) ** 2)
        layers = (scan.blurred(variance, 0.75 * spacing) for scan in (reference, moving))
        fixed, self._moving = map(Probe, layers)
        self.grid = region.resized(np.ceil(region.extent / region.spacing.clip(spacing) - 1e-3))
        self._points = grid_points(self.grid, reference.device)
        values, self._slopes, weights = fixed.sample_grid(self._points, np.eye(region.dim + 1))
        anatomy = (values > FOREGROUND / 2).float()
        voxel = self.grid.spacing.min() / self.grid.spacing
        self._weights = weights * anatomy
        self._interior = blur(anatomy, (3 * fineness * voxel).tolist()) ** 8
        self._broad = (BROAD[region.dim] * voxel).tolist()
        self._fine_slopes = self._fine(self._slopes)

    def _fine(self, slopes: Tensor) -> Tensor:
        return slopes - blur(slopes, self._broad)

    def __call__(self, linear: np.ndarray, deformation: Tensor | None = None) -> Agreement:
        """Score `x -> linear(x + deformation)`, with a (d, *grid.shape) deformation."""
        points = self._points if deformation is None else self._points + deformation
        _, slopes, weights = self._moving.sample_grid(points, linear)
        weights = weights * self._weights
        return Agreement(
            edges=edge_agreement(self._slopes, slopes, weights),
            detail=edge_agreement(self._fine_slopes, self._fine(slopes), weights * self._interior),
            overlap=float(weights.sum() / (self._weights.sum() + 1e-9)),
            shared=weights > 0.5,
        )
