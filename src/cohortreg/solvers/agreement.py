"""Judge a transform by how well edges meet."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np
from torch import Tensor

from cohortreg.geometry.sampling import grid_points
from cohortreg.geometry.separable import blur
from cohortreg.similarity.edges import edge_agreement
from cohortreg.solvers.patches import Probe
from cohortreg.solvers.scan import FOREGROUND, Scan

VOXELS_ACROSS = {2: 96, 3: 48}
# In the judge's voxels: structure broader than this is left out of the detail.
BROAD = {2: 2.5, 3: 1.3}
# The fineness at which deformations are judged; poses need less.
FINE = 1.4


@dataclass(frozen=True)
class Agreement:
    """How well a transform fits. Correlations are 0 by chance and 1 at best.

    Attributes:
        edges: gives the correlation of edge directions where the scans overlap.
        detail: the same for fine structure away from the outline. Any two heads share their
            outline; only one person's share this.
        overlap: the share of the reference's anatomy inside the moving field of view.
        shared: where on the judge's grid that is.
    """

    edges: Callable[[], float]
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
        return self.certainty + self.edges() * self.overlap**0.3


class View:
    """The reference as a judge sees it.

    Attributes:
        grid: the points that it looks at.
    """

    def __init__(self, reference: Scan, spacing: float, fineness: float) -> None:
        region, self._spacing = reference.anatomy(), spacing
        self.grid = region.resized(np.ceil(region.extent / region.spacing.clip(spacing) - 1e-3))
        self.points = grid_points(self.grid, reference.device)
        same = np.eye(region.dim + 1)
        values, self.slopes, weights = self.probe(reference).sample_grid(self.points, same)
        anatomy = (values > FOREGROUND / 2).float()
        voxel = self.grid.spacing.min() / self.grid.spacing
        self.weights = weights * anatomy
        self.interior = blur(anatomy, (3 * fineness * voxel).tolist()) ** 8
        self._broad = (BROAD[region.dim] * voxel).tolist()
        self.fine_slopes = self.fine(self.slopes)

    def probe(self, scan: Scan) -> Probe:
        variance = np.full(scan.grid.dim, (0.5 * self._spacing) ** 2)
        return Probe(scan.blurred(variance, 0.75 * self._spacing))

    def fine(self, slopes: Tensor) -> Tensor:
        return slopes - blur(slopes, self._broad)


# A subject's moving scans mostly share one view of their reference.
_VIEWS: WeakKeyDictionary[Scan, dict[tuple[float, float], View]] = WeakKeyDictionary()


class Judge:
    """Scores transforms of one moving scan."""

    def __init__(self, reference: Scan, moving: Scan, fineness: float = 1.0) -> None:
        spacing = reference.anatomy().mean_extent / VOXELS_ACROSS[reference.grid.dim] / fineness
        # Detail that one of the scans is too coarse to hold cannot count against it.
        spacing = max(spacing, *(scan.grid.spacing.min() for scan in (reference, moving)))
        views = _VIEWS.setdefault(reference, {})
        if (key := (spacing, fineness)) not in views:
            views[key] = View(reference, *key)
        self._view = views[key]
        self.grid, self._moving = self._view.grid, self._view.probe(moving)

    def __call__(self, linear: np.ndarray, deformation: Tensor | None = None) -> Agreement:
        """Score `x -> linear(x + deformation)`, with a (d, *grid.shape) deformation."""
        view = self._view
        points = view.points if deformation is None else view.points + deformation.to(view.points)
        _, slopes, weights = self._moving.sample_grid(points, linear)
        weights = weights * view.weights
        return Agreement(
            edges=partial(edge_agreement, view.slopes, slopes, weights),
            detail=edge_agreement(view.fine_slopes, view.fine(slopes), weights * view.interior),
            overlap=float(weights.sum() / (view.weights.sum() + 1e-9)),
            shared=weights > 0.5,
        )
